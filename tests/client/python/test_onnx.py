import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from opserve import InvalidArgumentError

WEIGHTS = np.arange(1_100_000, dtype="<f4")  # Large enough to travel in chunks.


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def message(*fields):
    """Encodes (number, value) pairs as protobuf does."""
    encoded = b""
    for number, value in fields:
        if isinstance(value, int):
            encoded += varint(number << 3) + varint(value)
        else:
            value = value.encode() if isinstance(value, str) else value
            encoded += varint(number << 3 | 2) + varint(len(value)) + value
    return encoded


def model_with_data_in(location):
    """y = x + w, by the field numbers of onnx.proto."""
    vector = message((1, message((1, 1), (2, message((1, message((2, "n"))))))))
    node = message((1, "x"), (1, "w"), (2, "y"), (4, "Add"))
    entry = message((1, "location"), (2, location))
    weight = message((1, WEIGHTS.size), (2, 1), (8, "w"), (13, entry), (14, 1))
    x, y = (message((1, name), (2, vector)) for name in "xy")
    graph = message((1, node), (2, "add"), (5, weight), (11, x), (12, y))
    return message((1, 8), (7, graph), (8, message((2, 17))))


def test_a_model_loads_from_a_file_or_its_bytes(client, root):
    path = root / "tests/client/lib/files/classifier.onnx"
    x = np.random.default_rng(0).random((5, 3, 4, 6), np.float32)
    expected = x.mean(axis=(2, 3)) * [1, 2, 4]
    assert_allclose(client.load_onnx(str(path))(x), expected, rtol=1e-5)
    run = client.load_onnx(path.read_bytes()).run({"x": x})
    assert_allclose(run.outputs["logits"], expected, rtol=1e-5)


def test_external_data_is_found_beside_the_model_and_not_left_on_the_server(client, tmp_path):
    (tmp_path / "my weights").mkdir()
    WEIGHTS.tofile(tmp_path / "my weights/poids é.bin")
    (tmp_path / "modèle 1.onnx").write_bytes(model_with_data_in("my weights/poids é.bin"))
    before = client.info().counters["resident_tensors"]
    network = client.load_onnx(tmp_path / "modèle 1.onnx")
    assert client.info().counters["resident_tensors"] == before
    assert_array_equal(network([1]), WEIGHTS + 1)


def test_a_download_caches_links_are_followed(client, tmp_path):
    for folder in ["blobs", "snapshot"]:
        (tmp_path / folder).mkdir()
    (tmp_path / "blobs/1").write_bytes(model_with_data_in("w.bin"))
    WEIGHTS.tofile(tmp_path / "blobs/2")
    (tmp_path / "snapshot/model.onnx").symlink_to("../blobs/1")
    (tmp_path / "snapshot/w.bin").symlink_to("../blobs/2")
    assert_array_equal(client.load_onnx(tmp_path / "snapshot/model.onnx")([0]), WEIGHTS)


@pytest.mark.parametrize(
    ("location", "words"),
    [
        ("../w.bin", "must stay in the model's folder"),
        ("{}/w.bin", "must stay in the model's folder"),
        ("link.bin", "outside the model's folder"),
        ("missing.bin", "missing.bin: No such file"),
        (".", "not a file"),
    ],
)
def test_data_from_elsewhere_is_refused(client, tmp_path, location, words):
    WEIGHTS.tofile(tmp_path / "w.bin")
    path = tmp_path / "model/model.onnx"
    path.parent.mkdir()
    path.write_bytes(model_with_data_in(location.format(tmp_path)))
    (path.parent / "link.bin").symlink_to("../w.bin")
    with pytest.raises(InvalidArgumentError, match=f"model.onnx: .*{words}") as caught:
        client.load_onnx(path)
    assert caught.value.reason == "INVALID_FILE"


@pytest.mark.parametrize("contents", [None, b"", b"not a model", model_with_data_in("w")[:-9]])
def test_an_unreadable_model_is_refused(client, tmp_path, contents):
    if contents is not None:
        (tmp_path / "bad.onnx").write_bytes(contents)
    with pytest.raises(InvalidArgumentError, match="bad.onnx") as caught:
        client.load_onnx(tmp_path / "bad.onnx")
    assert caught.value.reason == "INVALID_FILE"
