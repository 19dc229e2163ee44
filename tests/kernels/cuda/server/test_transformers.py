"""Fused attention, merged and narrow products, and generated kernels, through a server."""

import os
import re
import subprocess
import time

import numpy as np
import opserve
import pytest
from opserve import ops

onnx = ops.onnx
RANDOM = np.random.default_rng(0)
TOKENS, HEADS, SIZE = 20, 2, 16
WIDTH = HEADS * SIZE


def draw(*shape, dtype=np.float32, scale=1.0):
    return (RANDOM.standard_normal(shape) * scale).astype(dtype)


@pytest.fixture
def connect(start_on_harness):
    clients = []

    def start(*flags, **variables):
        server = start_on_harness(*flags, **variables)
        clients.append(opserve.Client(server.grpc, forbid_fallback=True))
        return clients[-1]

    yield start
    for client in clients:
        client.close()


class Layer:
    """BERT's, as PyTorch exports it, and in NumPy."""

    def __init__(self, dtype):
        self.dtype = dtype
        self.weights = [draw(WIDTH, WIDTH, dtype=dtype, scale=WIDTH**-0.5) for _ in range(6)]
        self.biases = [draw(WIDTH, dtype=dtype, scale=0.1) for _ in range(6)]

    def traced(self, x, mask):
        def linear(x, i):
            return onnx.MatMul(x, self.weights[i]) + self.biases[i]

        def heads(i, order):
            return onnx.Transpose(
                onnx.Reshape(linear(x, i), np.array([2, -1, HEADS, SIZE])), perm=order
            )

        def norm(x):
            return onnx.LayerNormalization(x, np.ones(WIDTH, self.dtype))

        root, zero = self.dtype(SIZE**-0.25), self.dtype(0)
        scores = onnx.MatMul(heads(0, [0, 2, 1, 3]) * root, heads(1, [0, 2, 3, 1]) * root)
        weights = onnx.Softmax(scores + mask)
        y = onnx.MatMul(onnx.Where(onnx.IsNaN(weights), zero, weights), heads(2, [0, 2, 1, 3]))
        y = onnx.Reshape(onnx.Transpose(y, perm=[0, 2, 1, 3]), np.array([2, -1, WIDTH]))
        x = norm(linear(y, 3) + x)
        return norm(linear(onnx.Gelu(linear(x, 4), approximate="tanh"), 5) + x)

    def expected(self, x, mask):
        def linear(x, i):
            return x @ self.weights[i].astype(np.float64) + self.biases[i]

        def norm(x):
            return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)

        q, k, v = (linear(x, i).reshape(2, -1, HEADS, SIZE) for i in range(3))
        weights = np.exp(np.einsum("bsnh,btnh->bnst", q, k) / SIZE**0.5 + mask)
        y = np.einsum("bnst,btnh->bsnh", weights / weights.sum(-1, keepdims=True), v)
        x = norm(linear(y.reshape(x.shape), 3) + x)
        h = linear(x, 4)
        h *= (1 + np.tanh((2 / np.pi) ** 0.5 * (h + 0.044715 * h**3))) / 2
        return norm(linear(h, 5) + x)


@pytest.mark.parametrize(
    ("dtype", "precision", "error", "kernel"),
    [
        (np.float32, "strict", 1e-5, "attention"),
        (np.float32, "tf32", 3e-3, "tensor-core attention TF32"),
        (np.float32, "fp16", 3e-3, "cuBLASLt of float16"),
        (np.float32, "bf16", 2e-2, "cuBLASLt of bfloat16"),
        (np.float16, "strict", 5e-3, "cuBLASLt with GELU"),
    ],
)
def test_a_layer_is_a_few_steps(connect, dtype, precision, error, kernel):
    layer, x = Layer(dtype), draw(2, TOKENS, WIDTH, dtype=dtype)
    mask = np.where(np.arange(TOKENS) < [[TOKENS], [7]], 0, -np.inf).astype(dtype)[:, None, None]
    network = connect().trace(layer.traced, x, mask)

    steps = network.explain(x, mask, precision=precision).steps
    assert kernel in [step.kernel for step in steps]
    # Those precisions also convert the input of each of the four products.
    assert len(steps) <= 10 + 4 * (precision in ("fp16", "bf16")), [step.name for step in steps]
    (got,), want = (
        network.run(x, mask, precision=precision).outputs.values(),
        layer.expected(x, mask),
    )
    assert np.linalg.norm(got - want) < error * np.linalg.norm(want)
    assert network.compare(x, mask, precision=precision)


def test_a_mask_that_varies_only_along_the_keys(connect):
    q, k, v, mask = draw(1, 3, 20, 8), draw(1, 3, 8, 20), draw(1, 3, 20, 8), draw(20)

    def attend(q, k, v, mask):
        return onnx.MatMul(onnx.Softmax(onnx.MatMul(q, k) + mask), v)

    network, weights = connect().trace(attend, q, k, v, mask), np.exp(q @ k + mask)
    assert [step.name for step in network.explain(q, k, v, mask).steps] == ["Attention"]
    want = weights / weights.sum(-1, keepdims=True) @ v
    np.testing.assert_allclose(network(q, k, v, mask).numpy(), want, atol=1e-5)


def test_attention_takes_memory_in_proportion_to_its_length(connect, tmp_path):
    client = connect("--memory-limit=67108864", EMU_DRY_RUN=tmp_path / "dry")
    (tmp_path / "dry").touch()
    x = np.zeros((1, 4096, 256), np.float32)  # The scores would take 512 MiB.
    assert (
        client.ops.onnx.microsoft.MultiHeadAttention(x, x, x, num_heads=8).numpy().shape == x.shape
    )


def test_unsigned_bytes_use_the_integer_kernels(connect):
    x, w = RANDOM.integers(0, 256, (5, 600), np.uint8), RANDOM.integers(0, 256, (600, 8), np.uint8)
    network = connect().trace(lambda x: onnx.MatMulInteger(x, w, np.uint8(7), np.uint8(250)), x)
    assert "cuBLASLt of int8" in [step.kernel for step in network.explain(x).steps]
    np.testing.assert_array_equal(network(x).numpy(), (x.astype(int) - 7) @ (w.astype(int) - 250))


def test_a_hot_network_moves_to_generated_kernels_with_the_same_bits(connect, tmp_path):
    client, x = connect(EMU_TRACE_FILE=tmp_path / "trace"), draw(64, 512, dtype=np.float16)
    network = client.trace(lambda x: onnx.Softmax(onnx.Tanh(x) * x), x)
    (tmp_path / "trace").unlink()
    first, deadline = network(x).numpy(), time.monotonic() + 60

    # Each of the two is checked, launched in place of the outdated graph, and captured.
    while (tmp_path / "trace").read_text().count("generated kernel") < 6:
        assert time.monotonic() < deadline
        np.testing.assert_array_equal(network(x).numpy(), first)
        time.sleep(0.05)
    np.testing.assert_array_equal(network(x).numpy(), first)
    assert client.info().counters["graphs_failed"] == 0


def instructions_in(cubin):
    """As cuobjdump lists them: each takes 16 bytes of the kernel's code."""
    sections = subprocess.check_output([os.environ["READELF"], "-SW", cubin], text=True)
    return int(re.search(r"\.text\.Generated +PROGBITS +\w+ \w+ (\w+)", sections)[1], 16) // 16


@pytest.mark.parametrize("size", [384, 768])
def test_generated_rows_of_float16_take_few_instructions(connect, tmp_path, size):
    client, x = connect(EMU_CUBIN_DIR=tmp_path / "cubins"), draw(128, size, dtype=np.float16)
    network = client.trace(lambda x: onnx.Softmax(onnx.LayerNormalization(x, x[0], x[1])), x)
    deadline, sources = time.monotonic() + 60, []
    while len(sources) < 2:
        assert time.monotonic() < deadline
        network(x).numpy()
        sources = [f for f in (tmp_path / "cubins").glob("*.cu") if "rows/" in f.read_text()]
        time.sleep(0.05)

    for source in sources:
        # A warp takes each row.
        assert instructions_in(source.with_suffix(".cubin")) * 32 / size <= 45
