"""The memory of served models: as they load, as they serve, and once they are replaced."""

import re
import resource
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import opserve
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx.reference import ReferenceEvaluator

from tests.server.limits.calls import MIB, Caller, refusal, zeros
from tests.support.models import add_model, model_bytes, node
from tests.support.process import peak_bytes, proc_figure


@pytest.fixture
def serve(start, repository):
    control = "--model-control-mode=explicit"
    return lambda *flags: start(f"--model-repository={repository}", control, *flags)


def load(server, name="m"):
    return server.rest(f"/v2/repository/models/{name}/load", {})


def infer(server, x):
    sent = {"name": "x", "datatype": "FP32", "shape": x.shape, "data": x.ravel().tolist()}
    reply = server.rest("/v2/models/m/infer", {"inputs": [sent]})
    assert reply.status == 200, reply.body
    (y,) = reply.json()["outputs"]
    return np.reshape(y["data"], y["shape"])


def layers(count):
    """Of 4 MiB each. A row of equal values stays as it is."""
    weights = {f"w{i}": np.full((1024, 1024), 2**-10, np.float32) for i in range(count)}
    names = ["x", *(f"v{i}" for i in range(count))]
    nodes = [node("MatMul", [names[i], f"w{i}"], [names[i + 1]]) for i in range(count)]
    return model_bytes(nodes, {"x": ["n", 1024]}, {names[-1]: ["n", 1024]}, **weights)


def rows(count):
    return np.full((count, 1024), 3, np.float32)


def write_raw(repository, model):
    add_model(repository, "m", "", model)


def write_float_data(repository, model):
    parsed = onnx.load_from_string(model)
    for weight in parsed.graph.initializer:
        weight.float_data.extend(np.frombuffer(weight.raw_data, np.float32).tolist())
        weight.ClearField("raw_data")
    add_model(repository, "m", "", parsed.SerializeToString())


def write_constant_nodes(repository, model):
    parsed = onnx.load_from_string(model)
    parsed.graph.node.extend(
        node("Constant", [], [w.name], value=w) for w in parsed.graph.initializer
    )
    parsed.graph.ClearField("initializer")
    add_model(repository, "m", "", parsed.SerializeToString())


def write_external(repository, model):
    (repository / "m/1").mkdir(parents=True)
    path = repository / "m/1/model.onnx"
    onnx.save(onnx.load_from_string(model), path, save_as_external_data=True, location="w.bin")


@pytest.mark.parametrize(
    "write", [write_raw, write_float_data, write_constant_nodes, write_external]
)
def test_weights_are_in_memory_once_from_the_start_of_loading(serve, repository, write):
    write(repository, layers(16))
    server = serve("--memory-limit=80MiB")
    idle = peak_bytes(server.pid)
    assert load(server).status == 200
    for count in 1, 5, 40:
        assert_array_equal(infer(server, rows(count)), rows(count))
    if not server.is_sanitized():
        assert peak_bytes(server.pid) - idle < 104 * MIB
    assert 64 * MIB <= Caller(server).count("served_model_bytes") < 65 * MIB


def test_a_dynamic_batch_runs_on_the_same_packed_weights(serve, repository):
    batching = "dynamic_batching {preferred_batch_size: 3 max_queue_delay_microseconds: 60000000}"
    add_model(repository, "m", f"max_batch_size: 3 {batching}", layers(2))
    server = serve()
    assert load(server).status == 200
    with ThreadPoolExecutor(3) as pool:
        for y in pool.map(lambda _: infer(server, rows(1)), range(3)):
            assert_array_equal(y, rows(1))
    assert Caller(server).count("served_model_bytes") == 8 * MIB


@pytest.mark.parametrize("write", [write_raw, write_external])
def test_a_load_that_cannot_fit_reads_no_weight(serve, repository, write):
    write(repository, layers(8))
    server = serve("--memory-limit=30MiB")
    before = proc_figure(server.pid, "rchar", "io")
    reply = load(server)
    assert reply.status != 200 and b"--memory-limit" in reply.body
    assert proc_figure(server.pid, "rchar", "io") - before < MIB
    assert Caller(server).used_bytes() == 0


@pytest.mark.parametrize("limit_mib", [50, 66, 69, 72, 100])
def test_reloads_near_the_limit_fail_no_inference(serve, repository, limit_mib):
    add_model(repository, "m", "", layers(8))
    server = serve(f"--memory-limit={limit_mib}MiB")
    assert load(server).status == 200
    infer(server, rows(32))
    is_over = threading.Event()

    def call():
        while not is_over.is_set():
            assert_array_equal(infer(server, rows(32)), rows(32))

    with ThreadPoolExecutor(2) as pool:
        callers = [pool.submit(call) for _ in range(2)]
        statuses = [load(server).status for _ in range(5)]
        is_over.set()
    for caller in callers:
        caller.result()
    if limit_mib in (50, 100):
        assert {status == 200 for status in statuses} == {limit_mib == 100}


def test_only_what_a_model_holds_is_kept_from_sessions(serve, repository):
    table = np.ones((8192, 1024), np.float32)
    nodes = [node("Cast", ["x"], ["i"], to=7), node("Gather", ["table", "i"], ["y"])]
    add_model(repository, "m", "", model_bytes(nodes, {"x": [1]}, {"y": [1, 1024]}, table=table))
    server = serve("--memory-limit=64MiB")
    assert load(server).status == 200
    assert Caller(server).keep(26 * MIB).id


def test_a_replaced_version_counts_for_the_client_that_keeps_it_open(serve, repository):
    add_model(repository, "m", "", layers(8))
    server = serve("--memory-limit=140MiB", "--client-share=50")
    assert load(server).status == 200
    other = Caller(server)
    with opserve.Client(server.grpc) as client:
        kept = [client.open_model("m") for _ in range(5)]
        assert other.count("resident_bytes") == 32 * MIB
        for _ in range(2):
            assert load(server).status == 200
            if len(kept) == 5:
                kept.append(client.open_model("m"))
        with pytest.raises(opserve.Error, match="this client's quota"):
            client.open_model("m")
        assert load(server).status == 200
        assert_array_equal(kept[0].run(rows(2)).outputs["v7"], rows(2))


def test_the_last_holder_of_a_replaced_version_is_charged_all_of_it(serve, repository):
    add_model(repository, "m", "", layers(8))
    server = serve("--memory-limit=132MiB", "--client-share=50")
    assert load(server).status == 200
    opening = [(Caller(server), opserve.messages.OpenModelRequest(name="m")) for _ in range(4)]
    for caller, request in opening:
        request.session_id = caller.session
        opserve.messages.ModelService(caller.channel).OpenModel(request)
    assert load(server).status == 200
    for caller, _ in opening[1:]:
        caller.service.DeleteSession(
            opserve.messages.DeleteSessionRequest(session_id=caller.session)
        )
    assert "18 MiB of this client's quota" in str(refusal(lambda: opening[0][0].keep(20 * MIB)))


def test_forms_for_many_shapes_give_way_to_sessions_and_loads(serve, repository):
    nodes = [
        node("Shape", ["x"], ["end"], start=1),
        node("Slice", ["w", "start", "end"], ["part"]),
        node("MatMul", ["x", "part"], ["y"]),
    ]
    constants = {"w": np.ones((1024, 1024), np.float32), "start": np.array([0])}
    add_model(
        repository, "m", "", model_bytes(nodes, {"x": [1, "k"]}, {"y": [1, 1024]}, **constants)
    )
    add_model(repository, "other", "", layers(4))
    server = serve("--memory-limit=64MiB")
    assert load(server).status == 200
    for length in range(1000, 1020):
        assert_array_equal(infer(server, np.ones((1, length))), length)
    assert load(server, "other").status == 200
    assert Caller(server).keep(24 * MIB).id
    assert_array_equal(infer(server, np.ones((1, 1000))), 1000)


def test_a_new_shape_needs_no_room_for_two_forms(serve, repository):
    """The kernel for a single cell packs in another way than that for more."""
    weights = {f"w{i}": np.ones((256, 256, 3, 3), np.float32) for i in range(8)}
    nodes = [node("Conv", ["x", name], [f"y{name}"], pads=[1] * 4) for name in weights]
    nodes.append(node("Max", [f"y{name}" for name in weights], ["y"]))
    shape = [1, 256, "h", "w"]
    add_model(repository, "m", "", model_bytes(nodes, {"x": shape}, {"y": shape}, **weights))
    server = serve("--memory-limit=28MiB")
    assert load(server).status == 200
    for size, most in (3, 9), (1, 1), (2, 4):
        assert infer(server, np.ones((1, 256, size, size))).max() == 256 * most


@pytest.mark.parametrize("kind", ["numbers", "nodes"])
def test_a_file_that_swells_when_it_is_parsed_is_refused_first(serve, repository, kind):
    model = onnx.load_from_string(layers(1))
    if kind == "numbers":
        count = 4 * MIB
        model.graph.initializer.add(name="t", dims=[count], data_type=7, int64_data=[0] * count)
    else:
        model.graph.MergeFromString(b"\x0a\0" * (MIB // 2))
    add_model(repository, "m", "", model.SerializeToString())
    server = serve("--memory-limit=24MiB")
    idle = peak_bytes(server.pid)
    assert b"--memory-limit" in load(server).body
    assert peak_bytes(server.pid) - idle < 24 * MIB or server.is_sanitized()


def conv(weight_shape, **attributes):
    return [node("Conv", ["x", "w"], ["y"], **attributes)], weight_shape


SAME = {"pads": [1] * 4}
# Each has inputs for which the back end picks different kernels, or none that packs.
PACKED = {
    "matmul": ([node("MatMul", ["x", "w"], ["y"])], (131, 203), [(1, 131), (50, 131)]),
    "transposed": ([node("Gemm", ["x", "w"], ["y"], transB=1)], (203, 131), [(1, 131), (9, 131)]),
    "batched": ([node("MatMul", ["x", "w"], ["y"])], (3, 70, 67), [(3, 1, 70), (3, 40, 70)]),
    "winograd": (*conv((43, 37, 3, 3), **SAME), [(1, 37, 30, 30), (1, 37, 2, 2), (2, 37, 9, 9)]),
    "gemm": (*conv((43, 37, 3, 3), **SAME), [(1, 37, 9, 9), (1, 37, 30, 30)]),
    "onednn": (*conv((48, 24, 3, 3), group=2, **SAME), [(1, 48, 6, 6), (1, 48, 1, 1)]),
    "direct": (*conv((7, 7, 13, 13)), [(1, 7, 15, 40), (1, 7, 13, 13)]),
    "pointwise": (*conv((70, 131, 1, 1)), [(1, 131, 2, 2), (1, 131, 16, 16)]),
    "flipped": ([node("ConvTranspose", ["x", "w"], ["y"])], (37, 43, 3, 3), [(1, 37, 5, 5)]),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("kind", PACKED)
def test_packed_weights_serve_new_shapes_and_are_saved_whole(serve, repository, kind, dtype):
    nodes, shape, input_shapes = PACKED[kind]
    random = np.random.default_rng(0)
    weight = (random.standard_normal(shape) / 16).astype(dtype)
    weight.flat[:2] = -0.0, np.finfo(dtype).smallest_subnormal
    sizes = [f"size{axis}" for axis in range(len(input_shapes[0]))]
    element_type = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    model = model_bytes(
        nodes, {"x": sizes}, {"y": [f"out_{s}" for s in sizes]}, element_type, w=weight
    )
    wide = ReferenceEvaluator(model_bytes(nodes, {"x": sizes}, {"y": None}, w=weight.astype("f")))
    add_model(repository, "m", "max_batch_size: 0", model)
    server = serve()
    assert load(server).status == 200
    (repository / "m/1/model.onnx").write_bytes(b"nothing depends on the file")

    with opserve.Client(server.grpc) as client:
        network = client.open_model("m")
        for input_shape in input_shapes:
            x = random.standard_normal(input_shape).astype(dtype)
            (expected,) = wide.run(None, {"x": x.astype("f")})
            tolerance = 1e-4 if dtype is np.float32 else 5e-3
            assert_allclose(network(x).numpy(), expected, atol=tolerance)
        assert network.compare(x)
        network.save("copy")
    assert weight.tobytes() in (repository / "copy/1/model.opserve").read_bytes()


def test_a_load_with_no_descriptor_left_says_so(serve, repository):
    add_model(repository, "m", None, layers(1))
    server = serve()
    models = opserve.messages.ModelService(Caller(server).channel)
    limits = resource.prlimit(server.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(server.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    error = refusal(lambda: models.LoadModel(opserve.messages.LoadModelRequest(name="m")))
    resource.prlimit(server.pid, resource.RLIMIT_NOFILE, limits)
    assert "Too many open files" in str(error)
    assert load(server).status == 200


def test_requests_of_ever_new_sizes_leave_few_freed_blocks(start):
    server = start()
    caller = Caller(server)
    for count in range(200, 2000, 40):
        caller.op("ReduceSum", zeros(count, 1024))
    assert 0 < caller.count("cached_block_bytes") < 50 * MIB
    assert re.search(r'opserve_memory_cached_bytes\{device="host"\} [1-9]', server.scrape())
