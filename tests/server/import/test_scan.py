"""Scan, and graphs as a function's arguments.

ONNX Runtime 1.26 gives NumPy's values too, but runs no scan of nothing, and no such function.
"""

import numpy as np
import opserve
import pytest

from tests.support.onnx_text import expect, model

SUMS = """body = sums (float[] s, float[] a, float[] b) => (float[] t, float[] u) {
    p = Mul(a, b) t = Add(s, p) u = Identity(t) }"""


def counting(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def scan(attributes, shape=""):
    body = SUMS.replace("float[] t, float[] u", f"float[{shape}] t, float[{shape}] u")
    return model(f"""(float[] s0, float[] x, float[] w) => (float[] last, float[] y) {{
        last, y = Scan<num_scan_inputs = 2, {attributes} {body}>(s0, x, w) }}""")


@pytest.mark.parametrize("backward", [(0, 0, 0), (1, 0, 0), (0, 1, 1)])
@pytest.mark.parametrize(
    ("axis", "out_axis"), [(0, 0), (1, 1), (2, 2), (-1, -1), (-2, -3), (0, -2)]
)
def test_a_scan_follows_its_axes_and_directions(opserve_client, axis, out_axis, backward):
    network = opserve_client.load_onnx(
        scan(
            f"""scan_input_axes = [{axis}, 0], scan_input_directions = {list(backward[:2])},
            scan_output_axes = [{out_axis}], scan_output_directions = [{backward[2]}],""",
            "p, q",
        )
    )
    x = counting(2, 3, 4)
    rows, w = np.moveaxis(x, axis, 0), counting(x.shape[axis]) + 1
    of_x, of_w, of_y = (1 - 2 * each for each in backward)
    sums = 1 + np.cumsum(rows[::of_x] * w[::of_w, None, None], 0)
    inputs = np.ones_like(rows[0]), x, w
    expect(network, inputs, last=sums[-1], y=np.moveaxis(sums[::of_y], 0, out_axis))


def test_a_scan_of_nothing_gives_its_state_and_the_declared_shape(opserve_client):
    network = opserve_client.load_onnx(
        model("""(float[2] s0, float[n, 2] x) => (float[2] last, float[2, n] y) {
        last, y = Scan<num_scan_inputs = 1, scan_output_axes = [1],
          body = b (float[2] s, float[2] a) => (float[2] t, float[2] u) {
            t = Add(s, a) u = Neg(t) }>(s0, x) }""")
    )
    expect(network, (counting(2), counting(0, 2)), last=counting(2), y=counting(2, 0))


def test_a_scan_of_nothing_needs_no_declared_shape(opserve_client):
    network = opserve_client.load_onnx(scan("scan_output_axes = [1],", "p, q"))
    inputs = counting(2, 3), counting(0, 2, 3), counting(0)
    expect(network, inputs, last=counting(2, 3), y=counting(2, 0, 3))


@pytest.mark.parametrize(
    ("attributes", "w", "cause"),
    [
        ("", 4, "requires scan inputs of one length"),
        ("scan_input_axes = [2, 0],", 3, r"axis must be in \[-2, 2\)"),
        ("scan_output_axes = [2],", 3, r"axis must be in \[-2, 2\)"),
        ("scan_input_directions = [0, 2],", 3, "Scan.scan_input_directions"),
        ("scan_output_axes = [0, 0],", 3, "Scan.scan_output_axes"),
    ],
)
def test_a_faulty_scan_names_the_cause(opserve_client, attributes, w, cause):
    with pytest.raises(opserve.InvalidArgumentError, match=cause):
        opserve_client.load_onnx(scan(attributes)).run(counting(2), counting(3, 2), counting(w))


def batched(lengths):
    return model(
        f"""(float[b, 2] s0, float[b, n, 2] x, float[b, n, 1] w, int64[b] lens)
        => (float[] last, float[] y) {{
          last, y = Scan<num_scan_inputs = 2, directions = [1, 0], {SUMS}>({lengths}, s0, x, w)
        }}""",
        opset=8,
    )


@pytest.mark.parametrize("lengths", [None, [3, 1], [2, 3]])
def test_opset_8_scans_each_row_of_a_batch_to_its_own_length(opserve_client, lengths):
    network = opserve_client.load_onnx(batched("lens" if lengths else '""'))
    s0, x, w = counting(2, 2), counting(2, 3, 2), counting(2, 3, 1) + 1
    lens, y = np.int64(lengths or [3, 3]), np.zeros_like(x)
    for row, n in enumerate(lens):
        y[row, :n] = s0[row] + np.cumsum(x[row, :n][::-1] * w[row, :n], 0)
    expect(network, (s0, x, w, lens), last=y[[0, 1], lens - 1], y=y)


@pytest.mark.parametrize("lengths", [[3, 4], [-1, 2]])
def test_opset_8_checks_the_lengths(opserve_client, lengths):
    network = opserve_client.load_onnx(batched("lens"))
    with pytest.raises(opserve.InvalidArgumentError, match="requires sequence_lens from 1"):
        network.run(counting(2, 2), counting(2, 3, 2), counting(2, 3, 1), np.int64(lengths))


FUNCTIONS = """
    <domain: "local", opset_import: ["": 19, "local": 1]>
    Outer<step>(a) => (b) { k = Neg(a) b = local.Twice<body: graph = @step>(k) }
    <domain: "local", opset_import: ["": 19]>
    Twice<body>(k) => (b) { m = Constant<value_int = 2>() b = Loop<body: graph = @body>(m, "", k) }
"""


def test_a_graph_that_is_an_argument_reads_the_callers_names(opserve_client):
    network = opserve_client.load_onnx(
        model(
            """(float[2] x) => (float[2] y) {
            y = local.Outer<step = g (int64 i, bool c, float[2] v) => (bool d, float[2] w) {
              d = Identity(c) w = Add(v, k) }>(x)
            k = Mul(x, x) }"""
            + FUNCTIONS
        )
    )
    expect(network, [np.float32([2, 3])], y=np.float32([6, 15]))


def test_a_long_function_name_counts_for_each_name_in_its_subgraphs(opserve_client):
    name, outputs = "F" * 500_000, ", ".join(f"o{i}" for i in range(20_000))
    text = f"""(float[2] x, bool c) => (float[2] y) {{ y = local.{name}(x, c) }}
        <domain: "local", opset_import: ["": 19]>
        {name}(a, c) => (b) {{
          b = If<then_branch = t () => (float[2] o0) {{ {outputs} = Split(a) }},
                 else_branch = e () => (float[2] r) {{ r = Neg(a) }}>(c) }}"""
    with pytest.raises(opserve.Error, match="their names and attributes"):
        opserve_client.load_onnx(model(text))


def test_a_default_graph_reads_the_functions_names(opserve_client):
    text = """(float[2] x, bool c) => (float[2] y) { y = local.F(x, c) }
        <domain: "local", opset_import: ["": 19]>
        F<g: graph = t () => (float[2] r) { r = Neg(NAME) }>(a, c) => (b) {
          b = If<then_branch: graph = @g, else_branch: graph = @g>(c) }"""
    network = opserve_client.load_onnx(model(text.replace("NAME", "a")))
    expect(network, [np.float32([2, 3]), np.True_], y=np.float32([-2, -3]))
    with pytest.raises(opserve.InvalidArgumentError, match='"x" is not defined'):
        opserve_client.load_onnx(model(text.replace("NAME", "x")))
