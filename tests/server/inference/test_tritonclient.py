"""What works alike over gRPC and HTTP."""

import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from callers import TRANSPORTS, Caller, row
from numpy.testing import assert_array_equal
from repository import DATATYPES, LABELS, ODD_NAME
from tritonclient.utils import shared_memory, triton_to_np_dtype

from tests.support.models import plus
from tests.support.server import PATIENCE_SECONDS

pytestmark = pytest.mark.parametrize("transport", TRANSPORTS)

A = np.array([[1, 7, 3, 5], [8, 2, 6, 4]], np.float32)
B = np.array([[0.5, 0.25, 0, -1], [1, 2, 4, 8]], np.float32)


@pytest.fixture
def caller(transport, server):
    return Caller(transport, server)


def test_health(caller):
    assert caller.client.is_server_live()
    assert caller.client.is_server_ready()
    assert caller.client.is_model_ready("simple")
    assert caller.client.is_model_ready("simple", "1")
    assert not caller.client.is_model_ready("simple", "2")
    assert not caller.client.is_model_ready("broken")
    assert not caller.client.is_model_ready("absent")


def test_metadata(caller):
    extensions = set(caller.get("server_metadata")["extensions"])
    assert extensions >= {"statistics", "classification", "binary_tensor_data", "model_repository"}
    model = caller.get("model_metadata", "simple")
    assert (model["name"], model["versions"]) == ("simple", ["1"])
    assert model["platform"] == "onnxruntime_onnx"
    shape = ["-1", "4"] if caller.is_grpc else [-1, 4]
    assert model["inputs"] == [{"name": n, "datatype": "FP32", "shape": shape} for n in "ab"]
    assert [output["name"] for output in model["outputs"]] == ["sum", "difference"]


def test_config(caller):
    config = caller.get("model_config", "simple")
    config = config["config"] if caller.is_grpc else config
    assert config["max_batch_size"] == 8
    assert config["input"][0]["data_type"] == "TYPE_FP32"
    assert config["input"][0]["dims"] == (["4"] if caller.is_grpc else [4])
    assert config["output"][0]["label_filename"] == "labels.txt"
    assert "dynamic_batching" not in config


def extremes(datatype):
    dtype = np.dtype(triton_to_np_dtype(datatype))
    if datatype == "BOOL":
        values = [True, True, False, False, True, False]
    elif "INT" in datatype:
        values = [np.iinfo(dtype).min, np.iinfo(dtype).max, np.iinfo(dtype).max - 1, 1, 2, 3]
    else:
        values = [np.nan, np.inf, -np.inf, -0.0, 0.1, -3e4]
    return np.array(values, dtype).reshape(2, 3)


@pytest.mark.parametrize("datatype", DATATYPES)
def test_every_datatype_keeps_its_bits(caller, datatype):
    x = extremes(datatype)
    y = caller.y(f"transpose_{datatype}", x)
    assert (y.dtype, y.shape, y.tobytes()) == (x.dtype, (3, 2), x.T.tobytes())
    if not caller.is_grpc and datatype != "BF16":  # The client has no JSON for that.
        (as_json,) = caller.inputs(x=x)
        as_json.set_data_from_numpy(x, binary_data=False)
        wanted = [caller.module.InferRequestedOutput("y", binary_data=False)]
        result = caller.client.infer(f"transpose_{datatype}", [as_json], outputs=wanted)
        assert "data" in result.get_output("y")
        assert result.as_numpy("y").tobytes() == x.T.tobytes()


@pytest.mark.parametrize("shape", [(0, 3), (1500, 1400)])
def test_empty_and_large_tensors(caller, shape):
    x = np.random.default_rng(0).random(shape, np.float32)
    assert_array_equal(caller.y("transpose_FP32", x), x.T, strict=True)


def test_inputs_go_by_name_and_outputs_can_be_chosen(caller):
    wanted = [caller.module.InferRequestedOutput("difference")]
    options = {"request_id": "né 7", "priority": 1, "timeout": 10**9, "parameters": {"own": 1.5}}
    result = caller.client.infer("simple", caller.inputs(b=B, a=A), outputs=wanted, **options)
    assert_array_equal(result.as_numpy("difference"), A - B)
    assert result.as_numpy("sum") is None
    reply = result.get_response(as_json=True) if caller.is_grpc else result.get_response()
    assert (reply["id"], reply["model_name"], reply["model_version"]) == ("né 7", "simple", "1")


def test_versions_and_odd_names(caller):
    assert_array_equal(caller.y("versions", A), A + 2)
    assert_array_equal(caller.y("versions", A, model_version="1"), A + 1)
    assert_array_equal(caller.y(ODD_NAME, A), A + 1)
    assert caller.get("model_metadata", ODD_NAME)["name"] == ODD_NAME


@pytest.mark.parametrize("algorithm", ["gzip", "deflate"])
def test_compression(caller, algorithm):
    prefixes = [""] if caller.is_grpc else ["request_", "response_"]
    options = {f"{prefix}compression_algorithm": algorithm for prefix in prefixes}
    x = np.arange(300_000, dtype=np.int32).reshape(600, 500) % 1000
    assert_array_equal(caller.y("transpose_INT32", x, **options), x.T)


def test_classification(caller):
    wanted = [caller.module.InferRequestedOutput("sum", class_count=2)]
    result = caller.client.infer("simple", caller.inputs(a=A, b=B), outputs=wanted)
    found = [[item.decode().split(":") for item in best] for best in result.as_numpy("sum")]
    assert [[(float(s), int(i), label) for s, i, label in best] for best in found] == [
        [(7.25, 1, LABELS[1]), (4, 3, LABELS[3])],
        [(12, 3, LABELS[3]), (10, 2, LABELS[2])],
    ]


def test_errors_have_tritons_codes(caller):
    with caller.fails("NOT_FOUND", "absent"):
        caller.y("absent", A)
    with caller.fails("NOT_FOUND", "versions"):
        caller.y("versions", A, model_version="3")
    with caller.fails("INVALID_ARGUMENT", '"b" is missing'):
        caller.client.infer("simple", caller.inputs(a=A))
    with caller.fails("INVALID_ARGUMENT", "FP32.*FP64"):
        caller.y("versions", A.astype(np.float64))
    with caller.fails("INVALID_ARGUMENT", "FP32.*BYTES"):
        caller.y("versions", np.array([[b"text"]], object))
    with caller.fails("INVALID_ARGUMENT", "max_batch_size"):
        caller.y("batched", np.zeros((9, 4), np.float32))
    with caller.fails("UNIMPLEMENTED", "CUDA shared memory"):
        caller.client.get_cuda_shared_memory_status("region")
    with caller.fails("INVALID_ARGUMENT", "--model-control-mode"):
        caller.client.load_model("simple")
    assert_array_equal(caller.y("versions", A), A + 2)


def test_a_timeout_in_the_queue_is_unavailable(transport, start):
    caller = Caller(transport, start())
    queue = {"max_queue_delay_microseconds": 10**9}
    queue["default_queue_policy"] = {"allow_timeout_override": True}
    config = {"max_batch_size": 8, "dynamic_batching": queue}
    caller.client.load_model("batched", config=json.dumps(config))
    with caller.fails("UNAVAILABLE", "queue"):
        caller.y("batched", A, timeout=1000)


def test_statistics(transport, start):
    caller = Caller(transport, start("--load-model=simple", "--load-model=versions"))
    for _ in range(3):
        caller.client.infer("simple", caller.inputs(a=A, b=B))
    with caller.fails("INVALID_ARGUMENT", "missing"):
        caller.client.infer("simple", caller.inputs(a=A))
    (found,) = caller.get("inference_statistics", "simple", "1")["model_stats"]
    assert (int(found["inference_count"]), int(found["execution_count"])) == (6, 3)
    counts = {name: int(entry.get("count", 0)) for name, entry in found["inference_stats"].items()}
    of_successes = ["success", "queue", "compute_input", "compute_infer", "compute_output"]
    assert counts == dict.fromkeys(of_successes, 3) | {"fail": 1, "cache_hit": 0, "cache_miss": 0}
    everything = caller.get("inference_statistics")["model_stats"]
    assert [(model["name"], model["version"]) for model in everything] == [
        ("simple", "1"),
        ("versions", "1"),
        ("versions", "2"),
    ]


def states(caller):
    index = caller.get("model_repository_index")
    return {m["name"]: m.get("state") for m in (index["models"] if caller.is_grpc else index)}


def test_load_and_unload(transport, start):
    caller = Caller(transport, start())
    assert states(caller)["versions"] != "READY"
    caller.client.load_model("versions")
    assert states(caller)["versions"] == "READY"
    assert_array_equal(caller.y("versions", A), A + 2)

    only_first = {"version_policy": {"specific": {"versions": [1]}}}
    caller.client.load_model("versions", config=json.dumps(only_first))
    assert_array_equal(caller.y("versions", A), A + 1)

    caller.client.unload_model("versions")
    assert states(caller)["versions"] == "UNAVAILABLE"
    assert not caller.client.is_model_ready("versions")
    with caller.fails("NOT_FOUND", "absent"):
        caller.client.load_model("absent")


def upload(caller, model):
    caller.client.load_model("uploaded", config="{}", files={"file:1/model.onnx": model})


def test_a_failed_upload_keeps_the_model_before_it(transport, start):
    caller = Caller(transport, start())
    upload(caller, plus(5))
    with caller.fails("INVALID_ARGUMENT", "uploaded"):
        upload(caller, b"not a model")
    assert_array_equal(caller.y("uploaded", A), A + 5)


def test_twenty_reloads_under_eight_callers_fail_no_request(transport, start):
    server = start()
    operator = Caller(transport, server)
    upload(operator, plus(0))
    is_done = threading.Event()

    def call(number):
        caller, x, amounts = Caller(transport, server), row(number), []
        while True:
            is_last = is_done.is_set()
            (amount,) = np.unique(caller.y("uploaded", x) - x)
            amounts.append(amount)
            if is_last:
                return amounts

    with ThreadPoolExecutor(8) as pool:
        results = pool.map(call, range(8))
        try:
            for amount in range(1, 21):
                upload(operator, plus(amount))
        finally:
            is_done.set()
    for amounts in results:
        assert amounts == sorted(amounts)
        assert amounts[-1] == 20


def test_32_callers_share_batches_and_get_their_own_rows(transport, server, caller):
    before = caller.counts("batched")
    together = threading.Barrier(32)

    def call(number):
        own = Caller(transport, server)
        assert own.client.is_server_live()  # All connections are then open at once.
        together.wait(PATIENCE_SECONDS)
        return own.y("batched", row(number))

    with ThreadPoolExecutor(32) as pool:
        for number, y in enumerate(pool.map(call, range(32))):
            assert_array_equal(y, row(number) + 1)
    requests, executions = np.subtract(caller.counts("batched"), before)
    assert executions < requests == 32


@pytest.fixture
def region():
    key = f"/opserve_test_{os.getpid()}"
    handle = shared_memory.create_shared_memory_region("region", key, 4 * A.nbytes)
    yield key, handle
    shared_memory.destroy_shared_memory_region(handle)


def test_shared_memory(caller, region):
    key, handle = region
    caller.client.register_system_shared_memory("region", key, 3 * A.nbytes, offset=A.nbytes)
    status = caller.get("system_shared_memory_status")
    (found,) = status["regions"].values() if caller.is_grpc else status
    assert (found["name"], found["key"], int(found["offset"])) == ("region", key, A.nbytes)

    shared_memory.set_shared_memory_region(handle, [A], offset=A.nbytes)
    inputs = caller.inputs(a=B, b=B)
    inputs[0].set_shared_memory("region", A.nbytes)
    wanted = [caller.module.InferRequestedOutput(name) for name in ("sum", "difference")]
    wanted[0].set_shared_memory("region", A.nbytes, offset=2 * A.nbytes)
    result = caller.client.infer("simple", inputs, outputs=wanted)
    assert_array_equal(result.as_numpy("difference"), A - B)
    shared = shared_memory.get_contents_as_numpy(handle, A.dtype, A.shape, 3 * A.nbytes).copy()
    assert_array_equal(shared, A + B)

    caller.client.unregister_system_shared_memory()
    caller.client.unregister_cuda_shared_memory()
    assert not caller.get("system_shared_memory_status")


def test_shared_memory_is_off_by_default(transport, start, region):
    caller = Caller(transport, start())
    assert "system_shared_memory" not in caller.get("server_metadata")["extensions"]
    with caller.fails("INVALID_ARGUMENT", "--allow-client-shm"):
        caller.client.register_system_shared_memory("region", region[0], A.nbytes)


def test_a_token_that_may_only_infer(transport, start, tmp_path):
    (tmp_path / "tokens").write_text("admin\nuser infer\n")
    caller = Caller(transport, start(f"--token-file={tmp_path / 'tokens'}"))
    client, user = caller.client, {"headers": {"authorization": "Bearer user"}}
    client.load_model("versions", headers={"authorization": "Bearer admin"})
    for change in (client.load_model, client.unload_model, client.get_trace_settings):
        with caller.fails("PERMISSION_DENIED", 'role "infer"'):
            change("versions", **user)
    assert client.get_model_metadata("versions", **user)
    assert_array_equal(caller.y("versions", A, **user), A + 2)
