"""Tensors that outgrow the defaults of gRPC and Protobuf, and shapes that never repeat."""

import grpc
import numpy as np
import opserve
import pytest
import tritonclient.grpc as triton
from numpy.testing import assert_array_equal
from opserve import messages

from tests.support.models import add_model, model_bytes, node


def infer(server, model, x):
    with triton.InferenceServerClient(server.grpc) as client:
        tensor = triton.InferInput("x", x.shape, "FP32").set_data_from_numpy(x)
        return client.infer(model, [tensor]).as_numpy("y")


def test_34_megabytes_go_both_ways_with_no_flags(start, cli, tmp_path):
    shape = [43, 3, 256, 256]
    x = np.arange(-(1 << 22), np.prod(shape) - (1 << 22), dtype=np.float32).reshape(shape)
    wanted = np.maximum(x, 0)
    relu = model_bytes([node("Relu", ["x"], ["y"])], {"x": shape}, {"y": shape})
    add_model(tmp_path / "models", "relu", None, relu)
    server = start("--model-repository", tmp_path / "models")
    assert np.array_equal(infer(server, "relu", x), wanted)

    for backend in ("cpu", "reference"):
        with opserve.Client(server.grpc, backend=backend) as client:
            assert np.array_equal(client.ops.ReLU(x), wanted)
            assert np.array_equal(client.open_model("relu")(x), wanted)

    np.save(tmp_path / "x.npy", x)
    done = cli("op", "ReLU", "x.npy", "-o", "y.npy", "--server", server.grpc, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert np.array_equal(np.load(tmp_path / "y.npy"), wanted)


def test_more_than_two_gibibytes_download_by_handle_but_fit_in_no_reply(start, tmp_path):
    x = np.arange(1, 600_001, dtype=np.float32)[:, None]
    pad = [node("Pad", ["x", "pads"], ["y"])]
    model = model_bytes(pad, {"x": ["n", 1]}, {"y": ["n", 1000]}, pads=np.array([0, 0, 0, 999]))
    add_model(tmp_path / "models", "pad", "max_batch_size: 0", model)
    server = start("--model-repository", tmp_path / "models", "--memory-limit=8GiB")

    with grpc.insecure_channel(server.grpc) as channel:
        service = messages.OpService(channel)
        session = service.CreateSession(messages.CreateSessionRequest()).session_id
        request = messages.RunOpRequest(
            session_id=session,
            op="Padding",
            inputs=[{"dtype": "float32", "shape": x.shape, "data": x.tobytes()}],
            delivery=messages.DELIVERY_RESIDENT,
        )
        request.attrs["pad_dim_size"] = 1000
        (y,) = service.RunOp(request).outputs
        done = 0
        download = messages.DownloadTensorRequest(session_id=session, id=y.id)
        for part in service.DownloadTensor(download):
            chunk = np.frombuffer(part.chunk, np.float32)
            firsts = chunk[-done % 1000 :: 1000]
            assert np.array_equal(firsts, x[-(-done // 1000) :, 0][: firsts.size])
            assert np.count_nonzero(chunk.view(np.uint8)) == np.count_nonzero(
                firsts.copy().view(np.uint8)
            )
            done += chunk.size
        assert done == 600_000 * 1000
        service.DeleteSession(messages.DeleteSessionRequest(session_id=session))

    with pytest.raises(triton.InferenceServerException, match=r"2\.2\d* GiB") as caught:
        infer(server, "pad", x)
    assert caught.value.status() == "StatusCode.RESOURCE_EXHAUSTED"
    assert_array_equal(infer(server, "pad", x[:2]), np.pad(x[:2], [(0, 0), (0, 999)]))


@pytest.mark.parametrize("mode", ["eager", "graph"])
def test_the_plan_of_an_old_shape_makes_way_for_new_ones(start, mode):
    opserve_client = opserve.Client(start("--plan-cache=2MiB").grpc)
    weight = opserve_client.tensor(np.ones((1, 1, 1, 1), np.float32))
    image = np.arange(96 * 96, dtype=np.float32).reshape(1, 1, 96, 96)

    def conv(x):
        return opserve_client.ops.Conv2D(x, weight)

    run = conv if mode == "eager" else opserve_client.trace(conv, image, dynamic=True)

    def was_cached(number):
        x = image[..., : 1 + number // 96, : 1 + number % 96]
        y = run(x)
        assert np.array_equal(y, x)
        return y.stats.plan_cached

    assert not any(was_cached(number) for number in range(1100))
    assert was_cached(1099) and not was_cached(0)
    opserve_client.close()
