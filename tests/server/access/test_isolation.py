"""What one caller cannot reach: another's sessions, files outside the repository, old memory."""

import base64
import json
from multiprocessing.shared_memory import SharedMemory

import numpy as np
import onnx
import pytest
from opserve import messages as pb

from tests.server.access.calling import ALICE, BOB, OPS, refused, tensor
from tests.support.models import plus

MODELS, DIAGNOSIS = "opserve.models.v1.ModelService", "opserve.v1.DiagnosisService"
SECRET = np.full(4, 1234.5, np.float32)
RELU = {
    "inputs": [{"name": "x", "dtype": "float32", "shape": [4]}],
    "nodes": [{"op": "ReLU", "inputs": ["x"], "outputs": ["y"]}],
    "outputs": ["y"],
}


@pytest.fixture(params=["tokens", "certificates"])
def owners(request, start, caller, models, tokens, authority, mutual_tls):
    """Alice, Alice on another connection, and Bob."""
    flags = [models, "--model-control-mode=explicit", "--load-model=plus", "--allow-client-shm"]
    if request.param == "tokens":
        server = start(*flags, tokens, "--max-sessions=4")
        return [caller(server, token) for token in (ALICE, ALICE, BOB)]
    server = start(*flags, *mutual_tls, "--max-sessions=4")
    alice, bob = authority.issue("alice"), authority.issue("bob")
    return [caller(server, None, authority, shown) for shown in (alice, alice, bob)]


def requests_in(session):
    """One for each method that takes a session."""
    for service in (OPS, MODELS, DIAGNOSIS):
        described = pb.Tensor.DESCRIPTOR.file.pool.FindServiceByName(service)
        for method in described.methods:
            if "session_id" in method.input_type.fields_by_name:
                request = getattr(pb, method.input_type.name)(session_id=session)
                yield f"{service}/{method.name}", request
    header = {"session_id": session, "tensor": {"dtype": "bool"}}
    yield f"{OPS}/UploadTensor", pb.UploadTensorRequest(header=header, chunk=b"\1")


def test_a_session_exists_only_for_its_owner(owners):
    alice, alice_again, bob = owners
    session = alice.native("CreateSession").session_id
    held = alice.native("CreateTensor", session_id=session, tensor=tensor(SECRET)).tensor.id
    requests = dict(requests_in(session))
    assert {f"{OPS}/DownloadTensor", f"{MODELS}/SaveModel", f"{DIAGNOSIS}/Compare"} < set(requests)
    for method, request in requests.items():
        with refused("NOT_FOUND", "no such session", "SESSION_EXPIRED"):
            bob.call(method, request)

    def outcome_for(guess):
        entry = {"op": {"session_id": guess, "release_ids": [held]}}
        reply = bob.open(f"{OPS}/RunOps").send(pb.RunOpsRequest(entries=[entry])).receive()
        return pb.RunOpsResponse.FromString(reply).outcomes[0]

    assert "no such session" in outcome_for(session).error.message
    assert outcome_for(session) == outcome_for(session[:-1] + "x")
    kept = alice_again.native("GetTensor", session_id=session, id=held)
    assert kept.tensor.data == SECRET.tobytes()


def test_one_owner_cannot_take_every_session(owners):
    alice, alice_again, bob = owners
    with refused("RESOURCE_EXHAUSTED", "--max-sessions"):
        for _ in range(4):
            alice.native("CreateSession")
    with refused("RESOURCE_EXHAUSTED", "--max-sessions"):
        alice_again.native("CreateSession")
    assert bob.native("CreateSession").session_id


def test_shared_memory_belongs_to_its_owner(owners, request):
    alice, _, bob = owners
    memory = SharedMemory(create=True, size=16)
    request.addfinalizer(memory.unlink)
    request.addfinalizer(memory.close)
    memory.buf[:16] = SECRET.tobytes()
    region = {"key": f"/{memory.name}", "offset": 0, "byte_size": 16}
    assert alice.rest("/v2/systemsharedmemory/region/r/register", region).status == 200
    place = {"shared_memory_region": "r", "shared_memory_byte_size": 16}
    body = {"inputs": [{"name": "x", "datatype": "FP32", "shape": [1, 4], "parameters": place}]}

    assert bob.rest("/v2/systemsharedmemory/status").json() == []
    assert "not registered" in bob.rest("/v2/models/plus/infer", body).json()["error"]
    assert bob.rest("/v2/systemsharedmemory/region/mine/register", region).status == 400
    assert bob.rest("/v2/systemsharedmemory/unregister", {}).status == 200
    assert alice.rest("/v2/models/plus/infer", body).json()["outputs"][0]["data"] == [1235.5] * 4
    # She is the same owner on gRPC.
    assert memory.name.encode() in alice.call(
        "inference.GRPCInferenceService/SystemSharedMemoryStatus"
    )


def test_one_owner_leaves_regions_for_the_next(owners, request):
    def register(owner, count):
        memory = SharedMemory(create=True, size=16)
        request.addfinalizer(memory.unlink)
        request.addfinalizer(memory.close)
        region = {"key": f"/{memory.name}", "offset": 0, "byte_size": 16}
        paths = (f"/v2/systemsharedmemory/region/r{i}/register" for i in range(count))
        return [owner.rest(path, region) for path in paths]

    alice, _, bob = owners
    *granted, refusal = register(alice, 385)
    assert {reply.status for reply in granted} == {200}
    assert "kept for others" in refusal.json()["error"]
    assert register(bob, 1)[0].status == 200


def with_external_weight(location):
    model = onnx.load_from_string(plus(0))
    weight = model.graph.initializer[0]
    onnx.external_data_helper.set_external_data(weight, location, length=4)
    weight.ClearField("raw_data")
    return model.SerializeToString()


def test_no_request_reads_outside_the_repository(start, models, tmp_path):
    server = start(models, "--model-control-mode=explicit")
    outside = tmp_path / "outside"
    (outside / "1").mkdir(parents=True)
    (outside / "1/model.onnx").write_bytes(plus(7))
    (outside / "data").write_bytes(b"text" * 4)
    (tmp_path / "models/plus/data").write_bytes(b"text" * 4)
    (tmp_path / "models/plus/warmup").mkdir()
    (tmp_path / "models/plus/warmup/data").write_bytes(b"text" * 4)
    (tmp_path / "models/plus/1/data").write_bytes(b"text" * 4)

    def load(config, **files):
        sent = {f"file:{name}": base64.b64encode(data).decode() for name, data in files.items()}
        parameters = {"config": json.dumps(config), **sent}
        return server.rest("/v2/repository/models/plus/load", {"parameters": parameters}).status

    def statuses(from_model, from_below):
        labelled = {"name": "y", "data_type": "TYPE_FP32", "dims": [-1, -1]}
        sample = {"data_type": "TYPE_FP32", "dims": [4], "input_data_file": from_below}
        (tmp_path / "models/plus/1/external.onnx").write_bytes(with_external_weight(from_below))
        return [
            load({"output": [labelled | {"label_filename": from_model}]}),
            load({"model_warmup": [{"name": "w", "inputs": {"x": sample}}]}),
            load({"default_model_filename": "external.onnx"}),
            load({}, **{"1/model.onnx": plus(1), from_model: b""}),
        ]

    assert statuses("data", "data") == [200] * 4
    assert statuses("../../outside/data", "../../../outside/data") == [400] * 4
    assert statuses(f"{outside}/data", f"{outside}/data") == [400] * 4
    for model in (f"{outside}/1/model.onnx", "../../../outside/1/model.onnx"):
        assert load({"default_model_filename": model}) == 400
    # An upload sees none of the repository's files either.
    assert load({}, **{"1/model.onnx": with_external_weight("data")}) == 400


def test_no_name_leads_outside_the_repository(start, caller, models, tmp_path):
    (tmp_path / "outside/1").mkdir(parents=True)
    (tmp_path / "outside/1/model.onnx").write_bytes(plus(7))
    user = caller(start(models, "--model-control-mode=explicit"))
    session = user.native("CreateSession").session_id
    network = user.native("CreateNetwork", session_id=session, network=RELU).network.id
    before = set(tmp_path.rglob("*"))
    for name in ("../outside", f"{tmp_path}/outside", "plus/../../outside", "..", ".", "", "a\0b"):
        with refused("INVALID_ARGUMENT", "name"):
            user.call(f"{MODELS}/LoadModel", pb.LoadModelRequest(name=name))
        with refused("INVALID_ARGUMENT", "name"):
            saving = pb.SaveModelRequest(session_id=session, network_id=network, name=name)
            user.call(f"{MODELS}/SaveModel", saving)
    for location in ("outside/1/model.onnx", f"{tmp_path}/outside/1/model.onnx"):
        model = tensor(np.frombuffer(with_external_weight(location), np.uint8))
        with refused("INVALID_ARGUMENT"):
            user.native("ImportOnnx", session_id=session, model=model)
    assert set(tmp_path.rglob("*")) == before


def test_no_reply_holds_what_an_earlier_request_left(start, caller):
    count = 4096
    user = caller(start())
    session = user.native("CreateSession").session_id

    def soil():
        """Freed blocks are kept for the next tensor of their size."""
        secret = tensor(np.resize(SECRET, count))
        made = [user.native("CreateTensor", session_id=session, tensor=secret) for _ in range(8)]
        user.native("DeleteTensors", session_id=session, ids=[each.tensor.id for each in made])

    shape_only = {"dtype": "float32", "shape": [count]}
    for sent in (b"", bytes(4 * count - 1)):
        soil()
        header = {"session_id": session, "tensor": shape_only}
        with refused("INVALID_ARGUMENT", "upload ended"):
            user.call(f"{OPS}/UploadTensor", pb.UploadTensorRequest(header=header, chunk=sent))
        with refused("INVALID_ARGUMENT", "bytes of data"):
            user.native("CreateTensor", session_id=session, tensor=shape_only | {"data": sent})

    # Each has cells in its result that no input reaches, and those must be 0.
    def ones(*shape):
        return tensor(np.ones(shape, np.float32))

    def integers(*values):
        return tensor(np.array(values, np.int64))

    for op, inputs, attrs, total in [
        ("Padding", [ones(64, 1)], {"pad_dim_size": 64}, 64),
        ("onnx.Pad", [ones(1), integers(5, count - 6)], {}, 1),
        ("onnx.MatMul", [ones(64, 0), ones(0, 64)], {}, 0),
        ("onnx.ReduceSum", [ones(count, 0), integers(1)], {}, 0),
        ("onnx.Conv", [ones(1, 1, 2, 2), ones(1, 1, 1, 1)], {"pads": [31] * 4}, 4),
        ("onnx.ConvTranspose", [ones(1, 1, 2, 2), ones(1, 1, 1, 1)], {"strides": [63, 63]}, 4),
        ("onnx.Trilu", [ones(64, 64)], {}, 64 * 65 // 2),
    ]:
        for backend in ("cpu", "reference"):
            soil()
            options = {"backend": backend}
            reply = user.native("RunOp", op=op, inputs=inputs, attrs=attrs, options=options)
            values = np.frombuffer(reply.outputs[0].data, np.float32)
            assert sorted(values) == [0] * (count - total) + [1] * total, (op, backend)
