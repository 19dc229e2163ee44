"""`sequence_batching`, with control inputs and implicit state."""

import queue
import time
from functools import partial

import numpy as np
import pytest
from callers import TRANSPORTS, Caller, metric, together
from onnx import TensorProto, helper

from tests.support.models import add_model, plus
from tests.support.pipelines import PATIENT, recorder, recorder_config
from tests.support.server import PATIENCE_SECONDS, eventually

M = {"model": "m", "version": "1"}


@pytest.fixture
def serve_recorder(repository, serve_own):
    def serve(*flags, **config):
        add_model(repository, "m", recorder_config(**config), recorder(mark=9))
        return serve_own(*flags)

    return serve


def send(caller, sequence, *values, start=False, end=False, **options):
    """What the sequence has been sent so far."""
    flags = {"sequence_id": sequence, "sequence_start": start, "sequence_end": end}
    *history, saw_start, saw_end, _ = caller.y("m", np.float32([values]), **flags, **options)[0]
    assert (saw_start, saw_end) == (start, end)
    return history


@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.parametrize("strategy", ["direct {}", "oldest { max_candidate_sequences: 3 }"])
def test_each_sequence_has_its_own_growing_state(serve_recorder, transport, strategy):
    caller = Caller(transport, serve_recorder(strategy=strategy))
    ids = [1, "1", 2**63 - 1]
    for i, sequence in enumerate(ids):
        assert send(caller, sequence, i, start=True) == [i]
    for i, sequence in enumerate(ids):
        assert send(caller, sequence, 7, 8) == [i, 7, 8]
    assert send(caller, 1, 5, start=True) == [5]
    assert send(caller, "1", 6, end=True) == [1, 7, 8, 6]
    with caller.fails("INVALID_ARGUMENT", 'sequence "1" is not open.*START flag'):
        send(caller, "1", 0)
    metadata = caller.get("model_metadata", "m")
    assert [t["name"] for t in metadata["inputs"] + metadata["outputs"]] == ["x", "y"]


def test_a_bad_request_leaves_the_state_as_it_was(serve_recorder):
    caller = Caller("grpc", serve_recorder())
    send(caller, 1, 3, start=True)
    with caller.fails("INVALID_ARGUMENT", "correlation ID"):
        caller.y("m", np.float32([[1]]))
    with caller.fails("INVALID_ARGUMENT", "batch size of 1"):
        caller.y("m", np.float32([[1], [2]]), sequence_id=1)
    with caller.fails("INVALID_ARGUMENT", 'no input "past"'):
        caller.client.infer("m", caller.inputs(past=np.float32([[1]])), sequence_id=1)
    with caller.fails("INVALID_ARGUMENT", "128 bytes"):
        send(caller, "x" * 129, 1, start=True)
    assert send(caller, 1, 4) == [3, 4]
    with caller.fails("INVALID_ARGUMENT", "shape"):
        caller.y("m", np.float32([1]), sequence_id=1, sequence_start=True)
    with caller.fails("INVALID_ARGUMENT", "not open"):
        send(caller, 1, 5)


def test_a_warm_up_of_several_rows_runs_as_one(repository, serve_own):
    sample = """model_warmup { name: "w" batch_size: 4
        inputs { key: "x" value { data_type: TYPE_FP32 dims: [1] zero_data: true } } }"""
    add_model(repository, "m", recorder_config() + sample, recorder())
    assert send(Caller("grpc", serve_own()), 1, 2, start=True) == [2]


def test_a_start_that_waits_for_a_slot_does_not_hold_up_the_exit(serve_recorder):
    server = serve_recorder("--exit-timeout-secs=600", rows=1)
    caller = Caller("grpc", server)
    send(caller, 1, 1, start=True)

    def stop():
        eventually(lambda: metric(server.scrape(), "nv_inference_pending_request_count", **M))
        assert server.stop() == 0

    with caller.fails("UNAVAILABLE", "shutting down"):
        together(stop, partial(send, caller, 2, 2, start=True))


def test_a_model_with_no_state_ignores_a_sequence_id(repository, serve_own):
    add_model(repository, "m", None, plus(1))
    assert Caller("grpc", serve_own()).y("m", np.float32([[1]]), sequence_id=5).tolist() == [[2]]


def test_sequences_share_a_batch(serve_recorder):
    caller = Caller("grpc", serve_recorder(strategy=f"oldest {{ {PATIENT} }}", rows=3))
    together(*(partial(send, caller, i, i, start=True) for i in (1, 2, 3)))
    histories = together(*(partial(send, caller, i, -i, end=i == 2) for i in (1, 2, 3)))
    assert histories == [[1, -1], [2, -2], [3, -3]]
    assert caller.counts("m") == (6, 2)


def test_a_stream_keeps_each_sequences_order_while_one_waits_for_a_slot(serve_recorder):
    caller, replies = Caller("grpc", serve_recorder(rows=1)), queue.Queue()
    caller.client.start_stream(lambda result, error: replies.put(error or result))
    for i in range(200):
        for sequence in (1, 2):
            inputs = caller.inputs(x=np.float32([[i * sequence]]))
            flags = {"sequence_start": i == 0, "sequence_end": i == 199}
            caller.client.async_stream_infer("m", inputs, sequence_id=sequence, **flags)
    histories = [replies.get(timeout=PATIENCE_SECONDS).as_numpy("y")[0, :-3] for _ in range(400)]
    caller.client.stop_stream()
    expected = [list(range(0, n * step, step)) for step in (1, 2) for n in range(1, 201)]
    assert sorted(history.tolist() for history in histories) == sorted(expected)


def test_an_idle_sequence_ends_and_frees_its_slot(serve_recorder):
    server = serve_recorder(rows=1, idle_seconds=0.2)
    caller, start = Caller("grpc", server), time.monotonic()
    send(caller, 1, 1, start=True)
    assert send(caller, 2, 2, start=True) == [2]
    assert time.monotonic() - start >= 0.2
    with caller.fails("INVALID_ARGUMENT", "max_sequence_idle_microseconds"):
        send(caller, 1, 3)
    eventually(lambda: metric(server.scrape(), "opserve_open_sequences", **M) == 0)


def test_a_sequence_belongs_to_its_token_and_counts_in_its_quota(serve_recorder, tmp_path):
    (tmp_path / "tokens").write_text("alice\nbob infer\n")
    flags = [f"--token-file={tmp_path / 'tokens'}", "--memory-limit=256MiB", "--client-share=10"]
    caller = Caller("grpc", serve_recorder(*flags))
    alice, bob = ({"headers": {"authorization": f"Bearer {name}"}} for name in ("alice", "bob"))
    send(caller, 1, 1, start=True, **alice)
    with caller.fails("INVALID_ARGUMENT", "not open"):
        send(caller, 1, 2, **bob)
    assert send(caller, 1, 3, start=True, **bob) == [3]

    large = partial(caller.y, "m", np.ones((1, 4 << 20), np.float32), sequence_start=True)
    large(sequence_id=2, **alice)
    with caller.fails("RESOURCE_EXHAUSTED", "sequence's state.*quota"):
        large(sequence_id=3, **alice)
    large(sequence_id=2, **bob)
    send(caller, 2, 0, start=True, end=True, **alice)
    large(sequence_id=3, **alice)
    assert send(caller, 1, 4, **alice) == [1, 4]


def test_a_sequence_stays_on_the_weights_that_it_started_with(repository, serve_recorder):
    caller = Caller("grpc", serve_recorder("--model-control-mode=explicit", "--load-model=m"))
    mark = lambda i, **flags: caller.y("m", np.float32([[i]]), sequence_id=i, **flags)[0].tolist()  # noqa: E731
    assert [mark(i, sequence_start=True)[-1] for i in (1, 2)] == [9, 9]
    add_model(repository, "m", None, recorder(mark=9), recorder(mark=8))
    caller.client.load_model("m")
    assert mark(1) == [1, 1, 0, 0, 9]
    assert mark(2, sequence_start=True) == [2, 1, 0, 8]
    assert mark(2) == [2, 2, 0, 0, 8]
    caller.client.unload_model("m")
    caller.client.load_model("m")
    with caller.fails("INVALID_ARGUMENT", "not open"):
        mark(1)


def test_the_first_state_may_come_from_a_file(repository, serve_recorder):
    (repository / "m" / "initial_state").mkdir(parents=True)
    (repository / "m" / "initial_state" / "two").write_bytes(np.float32([5, 6]).tobytes())
    caller = Caller("grpc", serve_recorder(initial='dims: [2] data_file: "two"'))
    assert send(caller, 1, 7, start=True) == [5, 6, 7]


def test_the_id_can_be_an_input(repository, serve_own):
    x, own, y = (helper.make_tensor_value_info(n, TensorProto.INT32, [1]) for n in ("x", "id", "y"))
    graph = helper.make_graph([helper.make_node("Add", ["x", "id"], ["y"])], "g", [own, x], [y])
    config = """sequence_batching { control_input { name: "id"
        control { kind: CONTROL_SEQUENCE_CORRID data_type: TYPE_INT32 } } }"""
    add_model(repository, "m", config, helper.make_model(graph).SerializeToString())
    caller = Caller("grpc", serve_own())
    start = partial(caller.y, "m", np.int32([1]), sequence_start=True, sequence_end=True)
    assert start(sequence_id=41).tolist() == [42]
    for sequence in (2**31, "text"):
        with caller.fails("INVALID_ARGUMENT", "id as int32"):
            start(sequence_id=sequence)


def test_a_configuration_that_does_not_fit_is_refused_by_name(repository, serve_own):
    good = recorder_config()
    cases = {
        '"begin", which is no input': good.replace('name: "start"', 'name: "begin"'),
        'no output "next"': good.replace('"present"', '"next"'),
        'control_input "start": the configuration makes it one int32': good.replace(
            "fp32_false_true", "int32_false_true", 1
        ),
        'state "past": the configuration makes it float32[1,2,3]': good.replace("[-1]", "[2, 3]"),
        "initial_state must have fixed sizes": recorder_config(initial="dims: [-1]"),
        "initial_state/absent": recorder_config(initial='dims: [1] data_file: "absent"'),
        'fills the input "past"': good + 'input { name: "past" }',
        "both sequence_batching and dynamic_batching": good + "dynamic_batching {}",
        "iterative_sequence": recorder_config("iterative_sequence: true"),
    }
    for number, config in enumerate(cases.values()):
        add_model(repository, str(number), config, recorder())
    reasons = Caller("grpc", serve_own()).reasons()
    assert {w: reasons[str(i)] for i, w in enumerate(cases) if w not in reasons[str(i)]} == {}
