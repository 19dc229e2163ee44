"""Sequences and optionals inside a model. ONNX Runtime 1.26 gives NumPy's values here too."""

import random

import numpy as np
import opserve
import pytest

from tests.support.onnx_text import expect, model

X = np.arange(24, dtype=np.float32).reshape(4, 6)


def integer(name, value, is_constant):
    """A position that the import knows, or one that only a run does."""
    if is_constant:
        return f"{name} = Constant<value_int = {value}>()"
    return f"{name}_ = Constant<value_int = {value}>() {name} = Add({name}_, zero)"


# Each gives the sequence s0 in another form.
STARTS = {
    "list": ("s0 = SequenceConstruct(x, row, none)", [X, X[0], X[:0]]),
    "parts": ("s0 = SplitToSequence<axis = 1>(x, four)", [X[:, :4], X[:, 4:]]),
    "empty": ("s0 = SequenceEmpty()", []),
}


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("start", STARTS)
def test_a_sequence_behaves_as_a_list(opserve_client, start, seed):
    draw, (first, items) = random.Random(seed), STARTS[start]
    tensors = {"x": X, "row": X[0], "none": X[:0], "top": X.max()}
    nodes, history = [first], [list(items)]
    for step in range(1, 9):
        source = draw.choice([step - 1, step - 1, draw.randrange(step)])
        items = list(history[source])
        erases = bool(items) and draw.random() < 0.3
        place = draw.randrange(-len(items), len(items) + (not erases))
        position = f", p{step}" if draw.random() < 0.6 else ""
        nodes.append(integer(f"p{step}", place, draw.random() < 0.7))
        if erases:
            nodes.append(f"s{step} = SequenceErase(s{source}{position})")
            items.pop(place if position else -1)
        else:
            name = draw.choice(list(tensors))
            nodes.append(f"s{step} = SequenceInsert(s{source}, {name}{position})")
            items.insert(place if position else len(items), tensors[name])
        history.append(items)
    wanted = {}
    for step, items in enumerate(history):
        nodes.append(f"n{step} = SequenceLength(s{step})")
        wanted[f"n{step}"] = np.int64(len(items))
        if items:
            place = draw.randrange(-len(items), len(items))
            nodes.append(integer(f"q{step}", place, draw.random() < 0.5))
            nodes.append(f"y{step} = SequenceAt(s{step}, q{step})")
            wanted[f"y{step}"] = items[place]
    outputs = ", ".join(f"{'int64' if name[0] == 'n' else 'float'}[] {name}" for name in wanted)
    text = f"""(float[4, 6] x, float[6] row, float[0, 6] none, float top, int64 zero) => ({outputs})
        <int64 four = {{4}}> {{ {" ".join(nodes)} }}"""
    expect(opserve_client.load_onnx(model(text)), [*tensors.values(), np.int64(0)], **wanted)


@pytest.mark.parametrize("is_constant", [True, False])
@pytest.mark.parametrize(
    ("split", "parts"),
    [
        ("<axis = 0>(x)", np.split(X, 4)),
        ("<axis = -1, keepdims = 0>(x)", list(X.T)),
        ("<axis = 1, keepdims = 0>(x, one)", list(X.T)),
        ("<axis = 1>(x, four)", np.split(X, [4], 1)),
        ("<axis = 1>(x, sizes)", np.split(X, [1, 2, 2], 1)),
    ],
)
def test_parts_are_read_and_joined(opserve_client, split, parts, is_constant):
    axis = -1 if len(parts[0]) == 4 else 0
    text = f"""(float[a, b] x, int32[4] sizes, int64 zero) => (float[] y, int64 n, float[] z)
        <int64 one = {{1}}, int64 four = {{4}}> {{
        s = SplitToSequence{split} {integer("p", -1, is_constant)}
        y = SequenceAt(s, p) n = SequenceLength(s) z = ConcatFromSequence<axis = {axis}>(s) }}"""
    inputs = X, np.int32([1, 1, 0, 4]), np.int64(0)
    wanted = {"y": parts[-1], "n": np.int64(len(parts)), "z": np.concatenate(parts, axis)}
    expect(opserve_client.load_onnx(model(text)), inputs, **wanted)


def test_a_known_length_costs_no_step(opserve_client):
    network = opserve_client.load_onnx(
        model("""(float[a, b] x) => (float[] y) <int64 one = {1}, int64 two = {2}> {
        parts = SplitToSequence<axis = 1>(x, two) p = SequenceAt(parts, one)
        e = SequenceEmpty() s = SequenceInsert(e, x) t = SequenceInsert(s, p) u = Identity(t)
        negated = SequenceMap<body = b (float[] v) => (float[] w) { w = Neg(v) }>(u)
        y = SequenceAt(negated, one) }""")
    )
    expect(network, [X], y=-X[:, 2:4])
    assert [step.name for step in network.explain(X, backend="cpu").steps] == ["Neg"]


def loop(body, after, initial="SequenceEmpty()"):
    """`body` makes the sequence t of s, and `after` makes y of the last, which is `all`."""
    return model(f"""(float[n, m] x) => (float[] y)
        <int64 zero = {{0}}, int64 last = {{-1}}, int64 two = {{2}}> {{
        rows = SplitToSequence<keepdims = 0>(x) n = SequenceLength(rows) first = {initial}
        all = Loop<body = b (int64 i, bool c, seq(float[]) s) => (bool d, seq(float[]) t) {{
          d = Identity(c) row = SequenceAt(rows, i) {body} }}>(n, "", first)
        {after} }}""")


APPEND = "t = SequenceInsert(s, row)"
STACK = "y = ConcatFromSequence<axis = 0, new_axis = 1>(all)"
LOOPS = {
    "appends": (loop(APPEND, "y = ConcatFromSequence<axis = -1, new_axis = 1>(all)"), np.transpose),
    "appends in a branch": (
        loop(
            """odd = Mod(i, two) even = Equal(odd, zero)
            t = If<then_branch = p () => (seq(float[]) r) { r = SequenceInsert(s, row) },
                   else_branch = q () => (seq(float[]) r) { r = Identity(s) }>(even)""",
            STACK,
        ),
        lambda x: x[::2],
    ),
    "appends in an inner loop": (
        loop(
            """t = Loop<body = p (int64 j, bool e, seq(float[]) u) => (bool f, seq(float[]) v) {
              f = Identity(e) v = SequenceInsert(u, row) }>(two, "", s)""",
            STACK,
        ),
        lambda x: np.repeat(x, 2, 0),
    ),
    "reads what it appends": (
        loop(
            "before = SequenceAt(s, last) sum = Add(before, row) t = SequenceInsert(s, sum)",
            STACK,
            "SequenceConstruct(top) top = Gather(x, zero)",
        ),
        lambda x: np.cumsum(np.concatenate([x[:1], x]), 0),
    ),
    "reads each": (
        loop(
            APPEND,
            """mapped = SequenceMap<body = m (float[] a, float[] b, float[] k) => (float[] w) {
              p = Add(a, b) q = Gather(k, zero) w = Sub(p, q) }>(all, rows, x)
            y = ConcatFromSequence<axis = 0>(mapped)""",
        ),
        lambda x: (2 * x - x[0]).ravel(),
    ),
    "appends to a tensor": (
        model("""(float[n, m] x) => (float[] y) <int64[1] zero = {0}> {
        n = Shape<end = 1>(x) none = Slice(x, zero, zero)
        y = Loop<body = b (int64 i, bool c, float[] v) => (bool d, float[] w) {
          d = Identity(c) row = Gather(x, i) new = Unsqueeze(row, zero)
          w = Concat<axis = 0>(v, new) }>(n, "", none) }"""),
        np.copy,
    ),
}


@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_needs_no_plan_for_each_length(opserve_client, name):
    text, formula = LOOPS[name]
    network = opserve_client.load_onnx(text)
    for rows in 1, 5:
        x = np.arange(rows * 3, dtype=np.float32).reshape(rows, 3)
        expect(network, [x], y=formula(x))
    x = np.arange(300 * 3, dtype=np.float32).reshape(300, 3)
    before = opserve_client.info().counters["plans_compiled"]
    expect(network, [x], y=formula(x))
    assert opserve_client.info().counters["plans_compiled"] - before < 60


def test_elements_of_different_shapes_are_joined(opserve_client):
    body = """one = Constant<value_ints = [1]>() start = Constant<value_ints = [0]>()
        end = Add(i, one) part = Slice(x, start, end, one) t = SequenceInsert(s, part, zero)"""
    network = opserve_client.load_onnx(loop(body, "y = ConcatFromSequence<axis = 1>(all)"))
    expect(network, [X], y=np.concatenate([X[:, :n] for n in (4, 3, 2, 1)], 1))


def test_two_appends_to_one_sequence_do_not_meet(opserve_client):
    body = """t = SequenceInsert(s, row) n2 = Neg(row) other = SequenceInsert(s, n2)"""
    expect(opserve_client.load_onnx(loop(body, STACK)), [X], y=X)


@pytest.mark.parametrize("other", ["SequenceConstruct(n, x)", "SplitToSequence(n)"])
def test_a_branch_gives_a_sequence(opserve_client, other):
    network = opserve_client.load_onnx(
        model(f"""(float[4, 6] x, bool c) => (float[] y) {{ n = Neg(x)
        s = If<then_branch = t () => (seq(float[]) r) {{ r = SequenceConstruct(x, n) }},
               else_branch = e () => (seq(float[]) r) {{ r = {other} }}>(c)
        y = ConcatFromSequence<axis = 0>(s) }}""")
    )
    expect(network, [X, np.True_], y=np.concatenate([X, -X]))
    expect(network, [X, np.False_], y=np.concatenate([-X, X]) if "Construct" in other else -X)


def test_a_function_takes_and_returns_a_sequence(opserve_client):
    network = opserve_client.load_onnx(
        model("""(float[4, 6] x) => (float[] y) {
        s = SequenceConstruct(x) t = local.Push(s, x) y = ConcatFromSequence<axis = 1>(t) }
        <domain: "local", opset_import: ["": 19]>
        Push(s, a) => (t) { n = Neg(a) t = SequenceInsert(s, n) }""")
    )
    expect(network, [X], y=np.concatenate([X, -X], 1))


# The sum of x's rows, which is nothing if it has none.
OPTIONAL_SUM = """(float[n, 6] x) => (bool has, float[] y) <float[1] nothing = {-1}> {
    n = Shape<end = 1>(x) none = Optional<type = float[6]>()
    o = Loop<body = b (int64 i, bool c, optional(float[6]) s) => (bool d, optional(float[6]) t) {
      d = Identity(c) row = Gather(x, i) some = OptionalHasElement(s)
      sum = If<then_branch = p () => (float[6] r) { v = OptionalGetElement(s) r = Add(v, row) },
               else_branch = q () => (float[6] r) { r = Identity(row) }>(some)
      t = Optional(sum) }>(n, "", none)
    has = OptionalHasElement(o) y = RESULT }"""


def test_a_loop_carries_an_optional(opserve_client):
    result = """If<then_branch = p () => (float[] r) { r = OptionalGetElement(o) },
        else_branch = q () => (float[] r) { r = Identity(nothing) }>(has)"""
    network = opserve_client.load_onnx(model(OPTIONAL_SUM.replace("RESULT", result)))
    expect(network, [X], has=np.True_, y=X.sum(0))
    expect(network, [X[:0]], has=np.False_, y=np.float32([-1]))


def test_a_loop_gives_the_tensor_that_its_body_makes_of_an_optional(opserve_client):
    text = OPTIONAL_SUM.replace("optional(float[6]) t", "float[6] t").replace(
        "Optional(sum)", "Identity(sum)"
    )
    network = opserve_client.load_onnx(model(text.replace("RESULT", "Neg(o)")))
    expect(network, [X], has=np.True_, y=-X.sum(0))


def test_an_optional_that_is_listed_twice_as_a_tensor_comes_once(opserve_client):
    text = "(float[n, 6] x) => (float[] y, float[] y) { y = Optional(x) }"
    expect(opserve_client.load_onnx(model(text)), [X], y=X)


def test_an_empty_optional_has_no_element(opserve_client):
    network = opserve_client.load_onnx(
        model(OPTIONAL_SUM.replace("RESULT", "OptionalGetElement(o)"))
    )
    with pytest.raises(
        opserve.InvalidArgumentError, match="requires an optional that is not empty"
    ):
        network.run(X[:0])


def test_a_branch_gives_an_optional_sequence(opserve_client):
    network = opserve_client.load_onnx(
        model("""(float[4, 6] x, bool c) => (int64 n) {
        o = If<then_branch = t () => (optional(seq(float[])) r) {
                 s = SplitToSequence(x) r = Optional(s) },
               else_branch = e () => (optional(seq(float[])) r) {
                 r = Optional<type = seq(float[])>() }>(c)
        same = Identity(o) held = OptionalGetElement(same) n = SequenceLength(held) }""")
    )
    expect(network, [X, np.True_], n=np.int64(4))
    with pytest.raises(
        opserve.InvalidArgumentError, match="requires an optional that is not empty"
    ):
        network.run(X, np.False_)


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("y = SequenceAt(s, three)", "position in the sequence"),
        ("t = SequenceInsert(s, x, three) y = SequenceAt(t, zero)", "a position within"),
        ("t = SequenceErase(e) y = Neg(x)", "a position within"),
        ("y = ConcatFromSequence<axis = 0>(e)", "the sequence is empty"),
        ("t = SplitToSequence(x, zero) y = SequenceAt(t, zero)", "split must be positive"),
        ("t = SplitToSequence(x, sizes) y = SequenceAt(t, zero)", "add up to 4"),
        (
            "t = SplitToSequence(x, three) y = ConcatFromSequence<axis = 0, new_axis = 1>(t)",
            "may differ only on axis 0",
        ),
        (
            """t = SequenceMap<body = b (float[] u, float[] v) => (float[] w) {
            w = Add(u, v) }>(s, e) y = Neg(x)""",
            "requires sequences of one length",
        ),
        ("y = Neg(s)", '"s" must be a tensor, got a sequence'),
        ("y = SequenceAt(x, zero)", '"x" must be a sequence'),
        ("y = SequenceAt(s, x)", "must be int32 or int64"),
        ("t = SequenceInsert(s, zero) y = Neg(x)", "the sequence holds float32, got int64"),
        ("y = Identity(s)", r'sequence \(output "y"\)'),
        (
            """c = Equal(zero, zero) t = If<then_branch = p () => (seq(float[]) s) {},
            else_branch = q () => (float[] x) {}>(c) y = Neg(x)""",
            '"x" must be a sequence, as its counterpart is',
        ),
    ],
)
def test_a_fault_is_named(opserve_client, nodes, cause):
    text = f"""(float[4, 6] x) => (float[] y)
        <int64 zero = {{0}}, int64 three = {{3}}, int64[2] sizes = {{1, 2}}> {{
        s = SequenceConstruct(x, x) e = SequenceEmpty() {nodes} }}"""
    with pytest.raises(opserve.InvalidArgumentError, match=cause):
        opserve_client.load_onnx(model(text)).run(X)


def test_the_nodes_for_a_long_sequence_are_limited(opserve_client):
    text = f"""(float x, int64 p) => (float[] y) {{
        s = SequenceConstruct({", ".join(["x"] * 30_000)}) y = SequenceAt(s, p) }}"""
    with pytest.raises(opserve.ResourceExhaustedError, match="sequences pass the fixed limit"):
        opserve_client.load_onnx(model(text))
