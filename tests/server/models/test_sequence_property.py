"""Sequences that interleave, time out, are cancelled or meet a reload see only their own state."""

import itertools
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from tritonclient.grpc import InferenceServerClient, InferInput
from tritonclient.utils import InferenceServerException

from tests.support.models import add_model, plus
from tests.support.pipelines import chain, recorder, recorder_config

IDLE_SECONDS = 0.15
TOKENS, CALLERS_PER_TOKEN, ACTIONS = ["alice", "bob"], 3, 60
STRATEGIES = [
    "direct {}",
    "oldest { max_candidate_sequences: 5 max_queue_delay_microseconds: 3000 }",
]


class Speaker:
    """One sequence at a time, under ids that the other token uses too, of values of its own."""

    def __init__(self, address, token, number, seed):
        self.client = InferenceServerClient(address)
        self.headers = {"authorization": f"Bearer {token}"}
        self.random = random.Random(f"{seed} {token} {number}")
        self.values = itertools.count((TOKENS.index(token) * CALLERS_PER_TOKEN + number) * 1000)
        self.ids = itertools.count(number + 1, CALLERS_PER_TOKEN)
        self.id, self.sent, self.mark, self.last_sent = next(self.ids), [], None, 0.0
        self.events = Counter()

    def request(self, value, **options):
        x = InferInput("x", [1, 1], "FP32").set_data_from_numpy(np.float32([[value]]))
        model = self.random.choice(["m", "ensemble"])
        return dict(
            model_name=model, inputs=[x], headers=self.headers, sequence_id=self.id, **options
        )

    def send(self, start=False, end=False, maybe=None):
        """`maybe` is the value of a request that was given up, and so may have run."""
        value, before = next(self.values), self.last_sent
        start, self.last_sent = start or not self.sent, time.monotonic()
        try:
            reply = self.client.infer(**self.request(value, sequence_start=start, sequence_end=end))
        except InferenceServerException as error:
            assert "is not open" in str(error) or (maybe and "was ended" in str(error))
            assert not start
            assert maybe or time.monotonic() - before > IDLE_SECONDS
            self.events["lost"] += 1
            self.sent = []
            return
        *history, saw_start, saw_end, mark = reply.as_numpy("y")[0].tolist()
        earlier = [] if start else self.sent
        assert history in ([*earlier, value], [*earlier, maybe, value])
        assert (saw_start, saw_end) == (start, end)
        assert start or mark == self.mark
        self.events["other weights"] += mark != self.mark
        self.events["steps"] += not start
        self.sent, self.mark = [] if end else history, mark

    def give_up(self):
        value = next(self.values)
        call = self.client.async_infer(**self.request(value), callback=lambda **_: None)
        time.sleep(self.random.uniform(0, 0.003))
        call.cancel()
        self.send(end=True, maybe=value)
        self.id = next(self.ids)  # The request may yet arrive.

    def act(self):
        with self.client:
            for _ in range(ACTIONS):
                draw = self.random.random()
                if draw < 0.04:
                    time.sleep(2 * IDLE_SECONDS)
                if draw > 0.92 and self.sent:
                    self.give_up()
                else:
                    self.send(start=0.1 < draw < 0.15, end=0.2 < draw < 0.35)
        return self.events


@pytest.mark.parametrize(("seed", "strategy"), list(enumerate(STRATEGIES)))
def test_no_sequence_sees_anothers_state(serve_model, repository, tmp_path, seed, strategy):
    add_model(repository, "same", None, plus(0))
    add_model(repository, "ensemble", chain("same", "m"))
    (tmp_path / "tokens").write_text("\n".join(TOKENS))
    config = recorder_config(strategy, IDLE_SECONDS)
    server = serve_model(config, recorder(), f"--token-file={tmp_path / 'tokens'}")
    done = threading.Event()

    def reload():
        for mark in itertools.takewhile(lambda _: not done.wait(0.05), itertools.count(1)):
            add_model(repository, "m", None, recorder(mark))
            headers = {"authorization": "Bearer alice"}
            assert server.rest("/v2/repository/models/m/load", {}, headers).status == 200

    names = itertools.product(TOKENS, range(CALLERS_PER_TOKEN))
    speakers = [Speaker(server.grpc, token, number, seed) for token, number in names]
    with ThreadPoolExecutor(len(speakers) + 1) as pool:
        reloads = pool.submit(reload)
        try:
            events = sum(pool.map(Speaker.act, speakers), Counter())
        finally:
            done.set()
        reloads.result()
    assert events["lost"] > 0
    assert events["other weights"] > len(speakers)
    assert events["steps"] > 0
