"""A .ckpt file by itself, and as a model's weights."""

import zlib

import numpy as np
import opserve
import pytest
from numpy.testing import assert_array_equal

from tests.support.mindir import EXPORTS, call, entry, field, graph, model, parameter, tensor_type

W = np.array([10, 20], np.float32)
NODES = [call("sum", "Add", "x", "a"), call("y", "Mul", "sum", "b")]
MAIN = graph("main", {"x": tensor_type([2])}, NODES, "y", [parameter(n, [2]) for n in "ab"])
WITHOUT_WEIGHTS = model(MAIN, Add={}, Mul={})


def floats(name, array):
    return entry(name, array.shape, "Float32", array.tobytes())


def with_checksum(file):
    return file + b"crc_num" + zlib.crc32(file).to_bytes(10, "big")


def arrays(client, file):
    return {name: tensor.numpy() for name, tensor in client.load_checkpoint(file).items()}


def test_mindspores_dtypes_scalars_text_and_checksum(opserve_client):
    """Release 2.7.0 saved these, and the string `note`, with crc_check."""
    found = arrays(opserve_client, EXPORTS / "2.7.0/dtypes.ckpt")
    assert {name: (x.dtype.name, x.tolist()) for name, x in found.items()} == {
        "half": ("float16", [[1, 2.5]]),
        "flags": ("bool", [True, False]),
        "bytes": ("uint8", [0, 255]),
        "scalar": ("float32", 3),
        "epoch": ("int64", 7),
    }


@pytest.mark.parametrize("length", [6, 3_000_000])
def test_a_parameter_may_be_split_over_entries(opserve_client, length):
    w = np.arange(length, dtype=np.float32).reshape(2, -1)
    contents, cut = w.tobytes(), 10  # Within an element.
    parts = contents[:cut], contents[cut : w.nbytes // 2], contents[w.nbytes // 2 :]
    file = b"".join(entry("w", w.shape, "Float32", part) for part in parts) + floats("after", W)
    found = arrays(opserve_client, with_checksum(file))
    assert list(found) == ["w", "after"]
    assert_array_equal(found["w"], w)


def test_a_model_takes_the_weights_that_it_needs(opserve_client):
    file = floats("b", W / 10) + entry("moment", [1], "Int4", bytes(1)) + floats("a", W)
    network = opserve_client.load_mindir(WITHOUT_WEIGHTS, file)
    assert_array_equal(network(np.float32([1, 2])).numpy(), [11, 44])


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (
            floats("a", W) + floats("net.b", W),
            'lacks the model\'s parameters "b"; it also has "net.b"',
        ),
        (
            floats("a", W) + floats("b", W[:1]),
            r'"b" is float32\[2\] in the model, but float32\[1\]',
        ),
        (floats("a", W) + entry("b", [2], "Float16", bytes(4)), r"but float16\[2\]"),
        (floats("a", W)[:-1], "the checkpoint: it is not a .ckpt file, or it is cut off"),
    ],
    ids=["missing", "shape", "dtype", "cut off"],
)
def test_weights_must_fit_the_model(opserve_client, file, cause):
    with pytest.raises(opserve.Error, match=cause):
        opserve_client.load_mindir(WITHOUT_WEIGHTS, file)


ALIAS = field(1, field(1, "b") + field(2, field(2, "UInt8") + field(1000, 0) + field(1001, 1)))


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (b"", "it is empty"),
        (bytes.fromhex("d95e3a7f") + bytes(40), "it is encrypted"),
        (WITHOUT_WEIGHTS, "not a .ckpt file"),
        ((EXPORTS / "2.0.0/lenet.mindir").read_bytes(), "not a .ckpt file"),
        (floats("a", W) + ALIAS, "cut off or corrupt"),
        (with_checksum(floats("a", W)).replace(W.tobytes(), bytes(8)), "its checksum is wrong"),
        (floats("a", W) + floats("b", W) + floats("a", W), 'the parameter "a" twice'),
        (floats("a", W) + floats("a", W[:1]), "have different types"),
        (entry("a", [1 << 40], "Float32", bytes(8)), "needs 4398046511104 bytes, got 8"),
        (entry("a", [-1], "Float32", bytes(8)), 'parameter "a"'),
        (entry("a", [1], "Int4", bytes(1)), r'Unsupported types: int4 \(parameter "a"\)'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_file_is_named_for_what_it_is(opserve_client, file, cause):
    with pytest.raises(opserve.Error, match=cause):
        opserve_client.load_checkpoint(file)
