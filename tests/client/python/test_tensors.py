import copy
import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from opserve import Client, Init, InvalidArgumentError

DTYPES = ["bool", "float16", "float32", "float64"]
DTYPES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
CUBE = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


def assert_same(tensor, expected):
    array, expected = tensor.numpy(), np.asarray(expected)
    assert (tensor.shape, array.shape) == (expected.shape, expected.shape)
    assert tensor.dtype == array.dtype == expected.dtype.newbyteorder("=")
    assert_array_equal(array, expected)


@pytest.mark.parametrize("dtype", DTYPES)
def test_each_dtype_arrives_in_either_byte_order(client, dtype):
    for order in "<>":
        x = client.tensor(CUBE.astype(np.dtype(dtype).newbyteorder(order)))
        assert_same(x, CUBE.astype(dtype))
        # A round trip alone would hide bytes that the server misreads.
        assert_same(x.astype("float64"), CUBE.astype(dtype).astype("float64"))


LAYOUTS = {
    "fortran": np.asfortranarray(CUBE),
    "transposed": CUBE.transpose(1, 2, 0),
    "reversed": CUBE[::-1, :, ::-2],
    "broadcast": np.broadcast_to(CUBE[0, 0], (5, 4)),
    "unaligned": np.frombuffer(b"\0" + CUBE.tobytes(), np.float32, offset=1),
    "field": np.array([(1, 2.5), (3, 4.5)], "i1,>f8")["f1"],
    "one strided element": CUBE[:1, 0, 1],
    "rank 0": np.array(7, np.int16),
    "scalar": np.float64(0.1),
    "empty": np.zeros((2, 0, 3), np.float16),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_arrives(client, layout):
    assert_same(-client.tensor(LAYOUTS[layout]), -LAYOUTS[layout])
    assert_same(client.ops.Neg(LAYOUTS[layout]), -LAYOUTS[layout])


def test_a_tensor_beyond_the_message_limit_travels_in_chunks(client):
    x = np.arange(client.info().limits["max_message_bytes"] // 8 + 3, dtype=np.int64)
    assert np.array_equal(client.tensor(x).numpy(), x)


def test_large_and_many_operands_are_uploaded(client):
    large = np.arange(1_300_001, dtype=">i4")[::-1]
    assert_same(client.ops.Neg(large), -large)
    parts = [np.full(1 << 20, i, np.int32) for i in range(10)]
    assert_same(client.ops.Concat(*parts), np.concatenate(parts))


def test_a_download_is_the_callers_own(client):
    x = client.tensor(CUBE)
    x.numpy()[:] = 0
    assert_same(x, CUBE)


def test_bfloat16_rounds_to_nearest_even_and_comes_back_as_float32(client):
    given = [1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-8 + 2**-20, -np.inf, np.nan, 3.4e38]
    rounded = np.float32([1, 1 + 2**-6, 1 + 2**-7, -np.inf, np.nan, np.inf])
    x = client.tensor(given, "bfloat16")
    assert x.dtype == "bfloat16" and x.dtype != np.float32
    assert_array_equal(x.numpy(), rounded)
    assert_same(x.astype(np.float32), rounded)
    assert (x[1] * 2).dtype == "bfloat16" and float(x[1] * 2) == 2 + 2**-5


def test_pythons_numbers_get_a_dtype(client):
    assert_same(client.tensor([[1.5, 2]]), np.float32([[1.5, 2]]))
    assert_same(client.tensor(3), np.int64(3))
    assert_same(client.tensor([True]), [True])
    assert_same(client.tensor([0.1], np.float64), [0.1])
    assert_same(client.tensor([2**64 - 1, 1], "uint64"), np.array([-1, 1]).view(np.uint64))
    assert_same(client.tensor(Init("arange", (3,)), "int8"), np.int8([0, 1, 2]))


@pytest.mark.parametrize("value", [np.clongdouble(1), "text", [None], np.datetime64("2020"), 2**70])
def test_other_dtypes_are_refused_by_name(client, value):
    with pytest.raises(InvalidArgumentError, match=np.asarray(value).dtype.name.partition("[")[0]):
        client.tensor(value)


def test_complex_numbers_take_the_precision_beside_them(client):
    assert_same(client.tensor([1 + 2j]) * 2.0, np.complex64([2 + 4j]))
    assert_same(client.tensor(np.float64([3])) * 0.1j, np.complex128([3 * 0.1j]))
    assert_same(abs(client.tensor(np.complex128([3 + 4j])) / 2), np.float64([2.5]))
    z = client.tensor(np.complex64([[1j, 2]]))
    assert_same(z @ np.complex64([[1j], [1]]), np.complex64([[1]]))
    assert_same(z != 2, np.array([[True, False]]))
    assert complex(client.tensor(1j) + 1) == 1 + 1j
    with pytest.raises(InvalidArgumentError, match="complex numbers do not fit float32"):
        client.tensor([1j], "float32")


def test_an_initializer_follows_its_seed_and_fields(client):
    def draw(seed):
        return client.tensor(Init("normal", (10_000,), seed=seed, mean=3, sigma=2)).numpy()

    assert_array_equal(draw(1), draw(1))
    assert not np.array_equal(draw(1), draw(2))
    assert_allclose([draw(1).mean(), draw(1).std()], [3, 2], atol=0.1)
    with pytest.raises(InvalidArgumentError, match="sigmaa"):
        Init("normal", (1,), sigmaa=1)


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "truediv", "pow", "lt", "le", "gt", "ge", "eq", "ne"]
)
def test_operators_agree_with_numpy_from_either_side(client, name):
    function = getattr(operator, name)
    a, b = np.float32([[1, 2, 4], [3, 2, 0.5]]), np.float32([2, 0.5, 3])
    x = client.tensor(a)
    for other, plain in [(client.tensor(b), b), (b, b), (2, 2), (2.0, 2.0), (b[0], b[0])]:
        for got, want in [
            (function(x, other), function(a, plain)),
            (function(other, x), function(plain, a)),
        ]:
            assert got.dtype == want.dtype
            assert_allclose(got, want, rtol=1e-6)


def test_the_other_operators(client):
    x = client.tensor(CUBE - 5)
    a = CUBE - 5
    assert_same(abs(x), abs(a))
    assert_same(x @ a[0].T, a @ a[0].T)
    assert_same(a[0, 0, :3] @ x, a[0, 0, :3] @ a)
    assert_same(x.T, a.T)
    assert_same(x.reshape(4, -1), a.reshape(4, -1))
    assert_same(x.reshape((24,)), a.reshape(24))
    assert_same(x[0, 0, :1].reshape(()), a[0, 0, 0])
    assert_same((x > 0) & (x < 9) | ~(x > -3) ^ True, (a > 0) & (a < 9) | ~(a > -3) ^ True)


def test_a_python_number_takes_the_tensors_dtype_where_it_can(client):
    assert_same(client.tensor([1], "float16") * 0.5, np.float16([0.5]))
    assert_same(client.tensor([1], "float64") * 0.1, [0.1])
    assert_same(client.tensor([1], "uint32") + 2, np.uint32([3]))
    assert_same(client.tensor([3], "int8") * 0.5, np.float32([1.5]))
    with pytest.raises(InvalidArgumentError, match="300 does not fit uint8"):
        client.tensor([1], "uint8") + 300


def test_dividing_integers_does_not_truncate(client):
    x = client.tensor([1, 2**40 + 1])
    assert_same(x / 2, np.array([1, 2**40 + 1]) / 2)
    assert_same(3 / x, 3 / np.array([1, 2**40 + 1]))
    assert_same(x / client.tensor([4, 1], "uint32"), np.array([0.25, 2**40 + 1]))


def test_indexing_agrees_with_numpy(client):
    rng, x = np.random.default_rng(0), client.tensor(CUBE)

    def bound():
        return rng.choice([None, *range(-6, 7)])

    def index():
        step = rng.choice([None, -2, -1, 1, 3])
        return rng.choice(
            np.array([rng.integers(-2, 2), None, slice(bound(), bound(), step)], object)
        )

    for _ in range(150):
        key = [index() for _ in range(rng.integers(4))]
        if rng.random() < 0.3:
            key.insert(rng.integers(len(key) + 1), ...)
        assert_same(x[tuple(key)], CUBE[tuple(key)])


@pytest.mark.parametrize("key", [(0, 0, 0, 0), (..., ...), [0, 1], True, 0.5, 2, (0, -4)])
def test_a_bad_index_is_refused(client, key):
    with pytest.raises(IndexError):
        client.tensor(CUBE)[key]


def test_a_tensor_behaves_as_python_expects(client):
    x = client.tensor(CUBE)
    assert [row.shape for row in x] == [(3, 4), (3, 4)]
    assert x[1, 2, 3] == 23 and not x[0, 0, 0] and int(x[0, 0, 2]) == 2
    assert np.sum(x) == 276 and np.allclose(x, CUBE) and np.asarray(x, "int8").dtype == "int8"
    assert x != None and {x: 1}[x] == 1  # noqa: E711
    assert repr(x) == "<opserve.Tensor float32[2, 3, 4]>"
    with pytest.raises(ValueError, match="ambiguous"):
        bool(x)
    with pytest.raises(TypeError):
        x + "1"
    copy.copy(x), copy.deepcopy([x])
    assert_same(x + 0, CUBE)


def test_another_clients_tensor_must_be_copied(client):
    with Client(client.address) as other:
        theirs = other.tensor([1.5], "bfloat16")
        with pytest.raises(InvalidArgumentError, match="another client"):
            client.tensor([1.0]) + theirs
        ours = client.tensor(theirs)
    assert (ours.dtype, ours.item()) == ("bfloat16", 1.5)
