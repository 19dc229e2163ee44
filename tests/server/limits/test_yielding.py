"""Long runs give way, and stop in the middle of a kernel. Each would take minutes otherwise."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import opserve
import pytest
from opserve import messages as m

from tests.server.limits.calls import MIB, Caller, chain, node, refusal, zeros
from tests.support.models import add_model, model_bytes
from tests.support.models import node as onnx_node
from tests.support.server import PATIENCE_SECONDS, eventually

SAME = {"pad_mode": "same"}


def tensor(values, name=""):
    return m.Tensor(name=name, dtype=values.dtype.name, shape=values.shape, data=values.tobytes())


def convolution(caller, image, weights, backend="", **attrs):
    options = m.RunOptions(backend=backend)
    operands = zeros(*image), zeros(*weights)
    request = caller.op_request("Conv2D", *operands, attrs=SAME | attrs, options=options)
    return caller.service.RunOp.future(request)


def folded_convolution(caller):
    parameters = [zeros(1, 16, 512, 512, name="x"), zeros(16, 16, 191, 191, name="w")]
    nodes = [node("Conv2D", ["x", "w"], "y", **SAME)]
    network = caller.create(m.Network(parameters=parameters, nodes=nodes, outputs=["y"]))
    return caller.service.RunNetwork.future(caller.run_request(network))


def suppression_that_keeps_all(caller):
    count = 600_000
    boxes = np.arange(count, dtype=np.float32)[None, :, None] + np.float32([0, 0, 1, 1])
    operands = tensor(boxes), zeros(1, 2, count), tensor(np.int64([count]))
    return caller.service.RunOp.future(caller.op_request("onnx.NonMaxSuppression", *operands))


LONG_KERNELS = {
    "gemm": lambda c: convolution(c, (1, 16, 512, 512), (16, 16, 191, 191)),
    "oneDNN": lambda c: convolution(c, (4, 64, 256, 256), (64, 32, 63, 63), group=2),
    "direct": lambda c: convolution(c, (1, 1, 2048, 2048), (1, 1, 1023, 1023)),
    "reference": lambda c: convolution(c, (1, 1, 1024, 1024), (1, 1, 255, 255), "reference"),
    "folded": folded_convolution,
    "suppression": suppression_that_keeps_all,
}


def answers(caller, backend=""):
    reply = caller.op("ReLU", zeros(1), options=m.RunOptions(backend=backend))
    return reply.outputs[0].data == bytes(4)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("hog_count", [1, 8])
def test_a_tiny_op_passes_any_number_of_long_runs(start, threads, hog_count):
    server = start(f"--threads={threads}")
    hogs, other = [Caller(server) for _ in range(hog_count)], Caller(server)
    requests = [
        hog.run_request(
            hog.create(chain("Conv2D", 20, [1, 1, 512, 512], "x", **SAME)),
            zeros(1, 1, 512, 512, name="x"),
        )
        for hog in hogs
    ]
    calls = [
        hogs[i % hog_count].service.RunNetwork.future(requests[i % hog_count]) for i in range(8)
    ]
    eventually(lambda: other.count("runs") + other.count("queued") == 8)
    assert all(answers(other) for _ in range(5))
    assert all(call.cancel() for call in calls)
    eventually(lambda: other.used_bytes() == 0)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("kernel", LONG_KERNELS)
def test_one_long_kernel_stops_at_the_run_timeout(start, kernel, threads):
    caller = Caller(start(f"--threads={threads}", "--run-timeout=0.3"))
    call = LONG_KERNELS[kernel](caller)
    assert "--run-timeout" in str(refusal(lambda: call.result(PATIENCE_SECONDS)))


@pytest.mark.parametrize("kernel", LONG_KERNELS)
def test_one_long_kernel_gives_way_and_can_be_cancelled(start, kernel):
    server = start("--threads=1")
    hog, other = Caller(server), Caller(server)
    call = LONG_KERNELS[kernel](hog)
    eventually(lambda: hog.count("kernels_prepared") > 0)
    backend = "reference" if kernel == "reference" else ""
    assert all(answers(other, backend) for _ in range(20))
    assert call.cancel()
    assert answers(hog, backend)  # Which waits for the lane of its own client's run.


@pytest.mark.parametrize("threads", [1, 2])
def test_suspending_a_run_changes_no_bit(start, threads):
    server = start(f"--threads={threads}")
    callers = [Caller(server) for _ in range(4)]
    x = tensor(np.random.default_rng(0).normal(0, 0.03, (1024, 1024)).astype(np.float32), "x")
    network = chain("MatMul", 12, [1024, 1024], "x")

    def run(caller):
        return caller.service.RunNetwork.future(caller.run_request(caller.create(network), x))

    alone = run(callers[0]).result().outputs[0].data
    calls = [run(caller) for caller in callers[:3]]
    while not all(call.done() for call in calls):
        assert answers(callers[3])
    assert [call.result().outputs[0].data == alone for call in calls] == [True] * 3


def test_large_runs_wait_for_memory_while_small_ones_pass(start):
    server = start("--threads=1", "--memory-limit=100MiB")
    hog, large, small = (Caller(server) for _ in range(3))
    nodes = [node("Padding", ["x"], "wide", pad_dim_size=15 * MIB)]
    nodes.append(node("onnx.ReduceMax", ["wide"], "z"))
    x = m.Tensor(name="x", dtype="float32", shape=[1, 1])
    network = large.create(m.Network(inputs=[x], nodes=nodes, outputs=["z"]))
    running = convolution(hog, (1, 1, 2560, 2560), (1, 1, 1023, 1023))  # It holds over 50 MiB.
    eventually(lambda: hog.count("runs") == 1)
    waiting = large.service.RunNetwork.future(large.run_request(network, zeros(1, 1, name="x")))
    eventually(lambda: hog.count("queued") == 1)
    assert all(answers(small) for _ in range(50))
    assert not waiting.done()
    running.cancel()
    assert waiting.result(PATIENCE_SECONDS).outputs[0].data == bytes(4)


def test_a_run_with_no_room_to_pack_its_weights_waits_for_the_suspended_one(start):
    server = start("--threads=1", "--memory-limit=100MiB")
    hog, other = Caller(server), Caller(server)
    running = convolution(hog, (1, 1, 2560, 2560), (1, 1, 1023, 1023))
    eventually(lambda: hog.used_bytes() > 50 * MIB)
    waiting = convolution(other, (1, 3072, 1, 1), (2048, 3072, 1, 1))  # 24 MiB, and as much packed.
    eventually(lambda: hog.count("runs") == 2 and (hog.count("queued") == 1 or waiting.done()))
    running.cancel()
    assert waiting.result(PATIENCE_SECONDS).outputs[0].data == bytes(4 * 2048)


@pytest.mark.parametrize("config", ["", "max_batch_size: 4 dynamic_batching {}"])
def test_a_small_request_overtakes_its_own_clients_large_ones(start, tmp_path, config):
    nodes = [onnx_node("Conv", ["x", "x"], ["y"], auto_pad="SAME_UPPER")]
    shape = ["n", 1, "h", "w"]
    add_model(tmp_path / "models", "m", config, model_bytes(nodes, {"x": shape}, {"y": shape}))
    (tmp_path / "token").write_text("secret")
    flags = f"--model-repository={tmp_path / 'models'}", f"--token-file={tmp_path / 'token'}"
    server = start("--threads=1", *flags)

    def infer(side):
        x = {"name": "x", "datatype": "FP32", "shape": [1, 1, side, side], "data": [3] * side**2}
        return server.rest(
            "/v2/models/m/infer", {"inputs": [x]}, {"Authorization": "Bearer secret"}
        )

    with ThreadPoolExecutor() as pool, opserve.Client(server.grpc, token="secret") as client:
        runs = client.info().counters["runs"]
        large = pool.submit(infer, 1500)
        try:
            eventually(lambda: client.info().counters["runs"] > runs)
            assert infer(1).json()["outputs"][0]["data"] == [9]
            assert not large.done()
        finally:
            server.kill()


def test_suppression_with_no_bound_takes_memory_for_its_candidates_alone(start):
    caller = Caller(start("--memory-limit=48MiB"))  # The scores take 31 MiB.
    count = 25_200
    boxes = np.arange(count, dtype=np.float32)[None, :, None] // 2 + np.float32([0, 0, 1, 1])
    scores = np.zeros((4, 80, count), np.float32)
    scores[3, 79, 1000:1600] = np.linspace(0.9, 0.6, 600)  # Each odd box repeats the one before.
    scores[0, 5, 7] = 0.7
    operands = boxes.repeat(4, 0), scores, np.int64([2**63 - 1]), *np.float32([[0.5], [0.5]])
    kept = caller.op("onnx.NonMaxSuppression", *map(tensor, operands)).outputs[0]
    expected = [[0, 5, 7], *([3, 79, box] for box in range(1000, 1600, 2))]
    assert np.frombuffer(kept.data, np.int64).reshape(-1, 3).tolist() == expected


@pytest.mark.parametrize("count", [0, 64, 65, 256, 257, 1024, 1025, 2000])
def test_suppression_has_room_for_any_count_of_candidates(start, count):
    boxes = np.arange(2000, dtype=np.float32)[None, :, None] + np.float32([0, 0, 1, 1])
    scores = np.zeros((1, 20, 2000), np.float32)
    scores[0, 3, :count] = 1
    operands = boxes, scores, np.int64([5000]), *np.float32([[0.5], [0]])
    kept = Caller(start()).op("onnx.NonMaxSuppression", *map(tensor, operands)).outputs[0]
    assert np.frombuffer(kept.data, np.int64)[2::3].tolist() == list(range(count))


def test_a_windows_padding_counts_as_no_work(start):
    image = np.arange(64 * 64, dtype=np.float32).reshape(1, 1, 64, 64)
    attrs = {"kernel_size": 100_001, "stride": 1, **SAME}
    pooled = Caller(start()).op("MaxPool", tensor(image), attrs=attrs).outputs[0]
    assert pooled.data == np.full_like(image, image.max()).tobytes()
