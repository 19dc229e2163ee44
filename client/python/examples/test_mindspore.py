"""Five of MindSpore's GPU tests, on opserve. Run them with `pytest`.

Each names the file that its case comes from. The expected values are that file's, or NumPy's.
"""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

from opserve import Init, ops, vmap

rng = np.random.default_rng(0)


# tests/st/ops/gpu/test_maxpool_gpu_op.py


@pytest.mark.parametrize(
    ("kernel_size", "pad_mode", "expected"),
    [
        (2, "VALID", [[7, 9, -4], [19, 21, 23], [31, 33, 35]]),
        (3, "SAME", [[14, 14, -4], [26, 28, 29], [32, 34, 35]]),
    ],
)
def test_max_pool(opserve_client, kernel_size, pad_mode, expected):
    x = np.arange(36, dtype=np.float32).reshape(1, 1, 6, 6)
    x.flat[[4, 5, 10, 11, 15, 16, 17]] *= -1

    y = opserve_client.ops.MaxPool(x, kernel_size=kernel_size, stride=2, pad_mode=pad_mode)

    assert_array_equal(y, [[expected]])


# tests/st/ops/gpu/test_deformable_conv.py


def test_deformable_conv2d(opserve_client):
    x = [[[[-0.41675785, -0.05626683]]]]
    weight = [[[[-2.1361961]]]]
    offsets = [[[[1.6402708, -1.7934356]], [[-0.84174734, 0.5028814]], [[-1.2452881, -1.0579522]]]]

    y = opserve_client.ops.DeformableConv2D(
        x, weight, offsets, kernel_size=(1, 1), strides=(1, 1, 1, 1), padding=(0, 0, 0, 0)
    )

    assert_allclose(y, [[[[-0.00852099, -0.09671781]]]], rtol=1e-5)


# tests/st/ops/gpu/test_conv2d_depthwiseconv2d.py


@pytest.mark.parametrize(
    "weight",
    [
        Init("normal", (128, 1, 2, 3)),
        Init("Normal", (128, 1, 2, 3), sigma=0.01, mean=0),
        rng.standard_normal((128, 1, 2, 3), np.float32),
    ],
    ids=["string", "initializer", "tensor"],
)
def test_depthwise_conv2d(opserve_client, weight):
    x = rng.standard_normal((3, 128, 127, 114), np.float32)
    w = opserve_client.tensor(weight)

    y = ops.Conv2D(x, w, stride=4, group=128)

    assert y.shape == (3, 128, 32, 28)
    windows = sliding_window_view(x, (2, 3), axis=(2, 3))[:, :, ::4, ::4]
    assert_allclose(y, np.einsum("nchwij,cij->nchw", windows, w.numpy()[:, 0]), atol=1e-5)


# tests/st/ops/gpu/test_padding.py


def padded(x, size):
    return np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, size - 1)])


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.uint32])
@pytest.mark.parametrize("size", [2, 4, 10])
def test_padding(opserve_client, dtype, size):
    for shape in [(2, 1), (2, 4, 1), (3, 4, 5, 1)]:
        x = rng.uniform(1, 300, shape).astype(dtype)
        y = opserve_client.ops.Padding(x, pad_dim_size=size)
        assert y.dtype == dtype
        assert_array_equal(y, padded(x, size))


def test_padding_with_dynamic_shapes(opserve_client):
    example = Init("zero", (2, 4, 1))
    network = opserve_client.trace(lambda x: ops.Padding(x, pad_dim_size=4), example, dynamic=True)

    for shape in [(2, 4, 1), (5, 7, 1)]:
        x = rng.standard_normal(shape, np.float32)
        assert_array_equal(network(x), padded(x, 4))


@pytest.mark.parametrize(("in_axis", "out_axis"), [(0, 0), (0, 1), (1, 0)])
def test_padding_under_vmap(opserve_client, in_axis, out_axis):
    x = rng.standard_normal((2, 4, 1), np.float32)

    y = vmap(opserve_client.ops.Padding, in_axis, out_axis)(x, pad_dim_size=4)

    assert_array_equal(y, np.moveaxis(padded(x, 4), in_axis, out_axis))


# tests/st/nn/test_Conv3d.py


def test_conv3d_float16(opserve_client):
    x = Init("one", (16, 3, 10, 32, 32), np.float16)
    w = opserve_client.tensor(
        Init("he_uniform", (32, 3, 4, 3, 3), np.float16, negative_slope=5**0.5)
    )

    y = ops.Conv3D(x, w, pad_mode="same")

    assert (y.dtype, y.shape) == (np.float16, (16, 32, 10, 32, 32))
    # Away from the borders, a filter over ones gives the sum of its weights.
    sums = w.numpy().sum(axis=(1, 2, 3, 4), dtype=np.float64)
    assert_allclose(y[-1, :, 5, 16, 16], sums, rtol=1e-3, atol=1e-3)


def test_conv3d_network_under_force_fp16(opserve_client):
    def net(data1, data2):
        ones, zeros = [1] * 5, [0] * 5
        normal = ops.BatchNorm(data1, ones, zeros, zeros, ones)
        squares = ops.Square(abs(ops.ReLU(normal)))
        sums = ops.ReduceSum(normal, axis=1, keep_dims=True) + data2
        joined = ops.Concat(*(ops.ReduceMin(x, axis=1, keep_dims=True) for x in (squares, sums)))
        return ops.ReLU(ops.Conv3D(joined, Init("one", (1, 1, 5, 5, 5)), pad_mode="same"))

    data = np.ones((1, 5, 5, 5, 4), np.float32), np.ones((1, 5, 5, 4), np.float32)
    network = opserve_client.trace(net, *data)

    [y] = network.run(*data, precision="force_fp16").outputs.values()

    # The two images are all 1 and all 6, times the number of cells that each window covers.
    covered = np.einsum("d,h,w->dhw", [3, 4, 5, 4, 3], [3, 4, 5, 4, 3], [3, 4, 4, 3])
    assert_allclose(y, [[covered], [6 * covered]], rtol=1e-3)
