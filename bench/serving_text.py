# mypy: disable-error-code="import-not-found, import-untyped"
"""Text through tritonclient: a decoder's cache as a sequence's state, and mixed lengths."""

import json
import pickle
import subprocess
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import hub
import numpy as np
from figures import Figure
from new_sizes import TOLERANCE, Decoder, Step, check, decode, peer_session, sentence
from opserve import OpserveError, Programs, Server
from serving import opserved, python
from session import Arrays, connect
from tritonclient.grpc import InferenceServerClient, InferInput
from wire import ROUNDS

TOKENS = 100
CALLERS, LENGTHS, BUCKETS = 16, range(8, 108), "22,37,52,66,80,94,107"


def link_model(repository: Path, name: str, file: Path, config: str) -> None:
    (repository / name / "1").mkdir(parents=True)
    (repository / name / "1" / "model.onnx").symlink_to(file)
    (repository / name / "config.pbtxt").write_text(config)


def in_sequence(client: InferenceServerClient) -> Step:
    is_start = True

    def step(arrays: Arrays) -> np.ndarray:
        nonlocal is_start
        inputs = [InferInput(n, x.shape, "INT64").set_data_from_numpy(x) for n, x in arrays.items()]
        reply = client.infer("decoder", inputs, sequence_id=1, sequence_start=is_start)
        is_start = False
        return reply.as_numpy("logits")

    return step


def decoding(programs: Programs, folder: Path, threads: int, cache: Path) -> Figure:
    decoder = Decoder(hub.distilgpt2(cache))
    link_model(folder, "decoder", decoder.model, decoder.sequence_config())
    peer = decode(decoder.on_peer(peer_session(decoder.model, threads)), decoder.prompt, TOKENS)

    def token_ms(step: Step) -> float:
        ours = decode(step, decoder.prompt, TOKENS, peer.tokens)
        check("distilgpt2's logits", ours.logits, peer.logits)
        return ours.token_ms

    with (
        opserved(programs, folder, threads) as address,
        connect(Server(programs.cli, address, "cpu", pid=0)) as session,
        InferenceServerClient(address) as client,
    ):
        network_id = session.load_onnx(decoder.model)
        rounds = [
            (token_ms(decoder.on_opserve(session, network_id)), token_ms(in_sequence(client)))
            for _ in range(ROUNDS)
        ]
    resident, served = np.min(rounds, 0).tolist()
    name = f"distilgpt2 in a sequence: ms per token, over {resident:.1f} resident"
    return Figure(name, threads, served, ratio=served / resident, at_most=1.15)


def mixed_lengths(programs: Programs, folder: Path, threads: int, seconds: float) -> list[Figure]:
    model, sentences = hub.minilm(), [sentence(length) for length in LENGTHS]
    padding = {"length_axis": 1, "length_buckets": BUCKETS}
    padding |= {f"pad_value:{name}": 0 for name in sentences[0]}
    config = f"max_batch_size: {CALLERS} dynamic_batching {{ max_queue_delay_microseconds: 2000 }}"
    for key, value in padding.items():
        config += f' parameters {{ key: "{key}" value {{ string_value: "{value}" }} }}'
    link_model(folder, "alone", model, "max_batch_size: 1")
    link_model(folder, "padded", model, config)
    peer = peer_session(model, threads)
    cases = [(inputs, peer.run(None, inputs)[0]) for inputs in sentences]
    del peer  # Its threads would spin.
    (folder / "cases").write_bytes(pickle.dumps((cases, TOLERANCE)))

    with opserved(programs, folder, threads) as address:

        def turn(name: str) -> tuple[float, float]:
            arguments = address, name, folder / "cases", CALLERS, seconds
            done = subprocess.run(
                python("serving_text_callers.py", *arguments), capture_output=True, text=True
            )
            if done.returncode != 0:
                raise OpserveError(f"the callers failed:\n{done.stderr}")
            figures = json.loads(done.stdout)
            return figures["per_second"], figures["rows"]

        rounds = [(turn("alone"), turn("padded")) for _ in range(ROUNDS)]
    (alone, _), (rate, rows) = map(max, zip(*rounds, strict=True))
    what = f"MiniLM, {CALLERS} callers, lengths {LENGTHS[0]} to {LENGTHS[-1]}"
    name = f"{what}: requests a second, over {alone:.0f} unbatched"
    return [
        Figure(name, threads, rate, ratio=rate / alone, at_least=1.15),
        Figure(f"{what}: rows in a batch", threads, rows, at_least=3),
    ]


def measure(programs: Programs, threads: int, seconds: float, cache: Path) -> Iterator[Figure]:
    with TemporaryDirectory(prefix="opserve-bench-") as folder:
        yield decoding(programs, Path(folder, "decoder"), threads, cache)
        yield from mixed_lengths(programs, Path(folder, "encoder"), threads, seconds)
