"""docs/limits.md is what the server reports, and what it does."""

import json
import re
from pathlib import Path
from typing import NamedTuple

import grpc
import pytest
from opserve import messages as m

from tests.server.limits.calls import MIB, Caller, chain, node, refusal, zeros
from tests.support.server import serve

UNITS = {"": 1, " KiB": 1 << 10, " MiB": MIB, " GiB": 1 << 30, " s": 1000, "%": 1}


class Row(NamedTuple):
    limit: str
    flag: str


def read_table():
    lines = (Path(__file__).parents[3] / "docs/limits.md").read_text().splitlines()
    rows = [[cell.strip(" `") for cell in line.split("|")[1:-1]] for line in lines]
    return {row[3]: Row(*row[1:3]) for row in rows if len(row) == 4 and "_" in row[3]}


TABLE = read_table()


@pytest.fixture(scope="module")
def default_server(tmp_path_factory):
    with serve(log_file=tmp_path_factory.mktemp("limits") / "log") as server:
        yield server


@pytest.fixture
def caller(default_server):
    return Caller(default_server)


def test_info_reports_the_table(default_server, cli):
    reported = json.loads(cli("info", "--json", "--server", default_server.grpc).stdout)["limits"]
    assert set(reported) == set(TABLE)
    for key, row in TABLE.items():
        # The others follow from the machine.
        if number := re.match(r"([\d,]+)( [KMG]iB| s\b|%|)(?![\d/])", row.limit):
            assert int(reported[key]) == int(number[1].replace(",", "")) * UNITS[number[2]], key


def test_each_flag_sets_its_limit(start):
    values = {"bytes": ("700MiB", 700 * MIB), "ms": ("77", 77_000)}
    wanted = {
        key: values.get(key.split("_")[-1], values["bytes"] if "bytes" in key else ("77", 77))
        for key, row in TABLE.items()
        if row.flag != "fixed"
    }
    server = start(*(f"{TABLE[key].flag}={text}" for key, (text, _) in wanted.items()))
    limits = Caller(server).info().limits
    assert {key: limits[key] for key in wanted} == {key: n for key, (_, n) in wanted.items()}


def nested(depth):
    return [nested(depth - 1)] if depth > 0 else 1


def with_names(count):
    network = chain("ReLU", 1, [1])
    network.nodes[0].CopyFrom(node("Concat", ["x"] * (count - 3), "v0"))
    return network


def with_name_of(length):
    network = chain("ReLU", 1, [1])
    network.outputs[0] = network.nodes[0].outputs[0] = "y" * length
    return network


def with_tables_of(size):
    """Each node looks its cells up in a table of int64, of 8 MiB."""
    return chain("ResizeNearestNeighbor", size // (8 * MIB) + 1, [1, 1, 1, 1], size=[1, MIB])


def with_primitives(count):
    """A cubic sample takes over 40 primitives."""
    network = chain("onnx.GridSample", count // 40, [1, 4, 4, 2], "grid", mode="cubic")
    network.inputs.append(m.Tensor(name="grid", dtype="float32", shape=[1, 4, 4, 2]))
    return network


def explain(caller, network):
    request = m.ExplainNetworkRequest(
        session_id=caller.session, network_id=caller.create(network), inputs=network.inputs
    )
    return caller.service.ExplainNetwork(request)


def unroll(caller, nodes):
    vmap = m.Vmap(out_axes=[0])
    vmap.in_axes.extend([0, 0])
    x, indices = zeros(nodes, 1), zeros(nodes, 1, dtype="int32")
    return caller.op("onnx.Gather", x, indices, options=m.RunOptions(vmap=vmap))


def add_networks(caller, count):
    for _ in range(count):
        caller.create(chain("ReLU", 1, [1]))


# Each goes as far as it is told.
AT_THE_LIMIT = {
    "max_rank": lambda c, n: c.op("ReLU", zeros(*[1] * n)),
    "max_nodes": lambda c, n: c.create(chain("ReLU", n, [1])),
    "max_names": lambda c, n: c.create(with_names(n)),
    "max_name_bytes": lambda c, n: c.create(with_name_of(n)),
    "max_attribute_size": lambda c, n: c.op(
        "onnx.Constant", attrs={"value_ints": [0] * (n - len("value_ints") - 1)}
    ),
    "max_session_networks": add_networks,
}
PAST_THE_LIMIT = AT_THE_LIMIT | {
    "max_attribute_depth": lambda c, n: c.op("Reshape", zeros(1), attrs={"shape": nested(n)}),
    "max_eager_outputs": lambda c, n: c.op("onnx.Split", zeros(n), output_count=n),
    "max_table_bytes": lambda c, n: explain(c, with_tables_of(n)),
    "max_primitives": lambda c, n: explain(c, with_primitives(n)),
    "max_unrolled_nodes": unroll,
    "max_message_bytes": lambda c, n: c.op("ReLU", zeros(n // 4)),
}


@pytest.mark.parametrize("key", AT_THE_LIMIT)
def test_a_request_at_a_fixed_limit_is_served(caller, key):
    AT_THE_LIMIT[key](caller, caller.info().limits[key])  # A refusal would raise.
    caller.service.DeleteSession(m.DeleteSessionRequest(session_id=caller.session))


@pytest.mark.parametrize("key", PAST_THE_LIMIT)
def test_a_request_past_a_fixed_limit_is_refused_before_it_runs(caller, key):
    runs = caller.count("runs")
    error = refusal(lambda: PAST_THE_LIMIT[key](caller, caller.info().limits[key] + 1))
    assert "fixed limit" in str(error) and TABLE[key].flag == "fixed"
    assert caller.count("runs") == runs
    assert caller.op("ReLU", zeros(1)).outputs[0].data == bytes(4)


def square(caller, size, **fields):
    return caller.op("MatMul", zeros(size, size), zeros(size, size), **fields)


def grow(caller, mebibytes):
    attrs = {"pad_dim_size": mebibytes * MIB // 4}
    return caller.op("Padding", zeros(1, 1), attrs=attrs, delivery=m.DELIVERY_RESIDENT)


def wait_in_the_queue(caller):
    running = caller.occupy_the_lane()
    try:
        caller.op("ReLU", zeros(1))
    finally:
        running.cancel()


PAST_A_FLAG = {
    "memory_limit_bytes": ("8MiB", lambda c: grow(c, 9), "OUT_OF_MEMORY"),
    "session_quota_bytes": ("8MiB", lambda c: grow(c, 9), "QUOTA_EXCEEDED"),
    "client_share_percent": ("1", lambda c: c.keep(11 * MIB), "QUOTA_EXCEEDED"),
    "metadata_limit_bytes": (
        "1MiB",
        lambda c: c.create(chain("ReLU", 2000, [1])),
        "QUOTA_EXCEEDED",
    ),
    "max_sessions": ("1", Caller.new_session, "LIMIT_EXCEEDED"),
    "max_step_work": ("999999", lambda c: square(c, 100), "LIMIT_EXCEEDED"),
    "max_queue": ("0", wait_in_the_queue, "QUEUE_FULL"),
    "queue_timeout_ms": ("0.01", wait_in_the_queue, "QUEUE_TIMEOUT"),
    "run_timeout_ms": (
        "0.2",
        lambda c: c.service.RunNetwork(c.endless_request()),
        "LIMIT_EXCEEDED",
    ),
}


@pytest.mark.parametrize("key", PAST_A_FLAG)
def test_a_refusal_names_the_flag(start, key):
    value, exceed, reason = PAST_A_FLAG[key]
    flags = {"--threads": "1", "--memory-limit": "1GiB", TABLE[key].flag: value}
    caller = Caller(start(*(f"{flag}={text}" for flag, text in flags.items())))
    error = refusal(lambda: exceed(caller))
    assert (error.reason, TABLE[key].flag in str(error)) == (reason, True), error
    if "queue" not in key and "timeout" not in key:
        assert caller.count("runs") == 0


def test_a_few_bytes_cannot_buy_hours_in_one_kernel(caller):
    image = zeros(1, 1, 2048, 2048)
    for call in (
        lambda: caller.op("MaxPool", image, attrs={"kernel_size": 1024, "stride": 1}),
        lambda: caller.op("Conv2D", image, image, attrs={"pad_mode": "same"}),
        lambda: square(caller, 6000, options=m.RunOptions(backend="reference")),
    ):
        assert "--max-step-work" in str(refusal(call))


def test_a_session_has_a_limit_of_tensors(start):
    caller = Caller(start("--metadata-limit=1MiB"))
    attrs = {"output_num": 2000}
    error = refusal(lambda: caller.op("Split", zeros(0), attrs=attrs, delivery=m.DELIVERY_RESIDENT))
    assert "--metadata-limit" in str(error)  # Although empty tensors take none of the quota.
    assert caller.count("resident_tensors") == 0


def test_plans_of_all_networks_share_one_budget(start):
    caller = Caller(start("--plan-cache=1MiB"))
    for _ in range(40):
        caller.run(chain("MatMul", 5, [2, 2], "x"))
    assert 0 < caller.count("cached_plan_bytes") <= MIB
    assert caller.count("cached_plans") < 40
    caller.service.DeleteSession(m.DeleteSessionRequest(session_id=caller.session))
    assert (caller.count("cached_plans"), caller.count("cached_plan_bytes")) == (0, 0)


def test_only_the_budget_limits_the_plans_of_one_network(start):
    caller = Caller(start("--plan-cache=1MiB"))
    network = caller.create(chain("ReLU", 1, [-1]))

    def plans_after(sizes):
        for size in sizes:
            caller.service.RunNetwork(caller.run_request(network, zeros(size, name="x")))
        return caller.count("cached_plans")

    assert plans_after(range(1, 101)) == 100
    assert plans_after(range(101, 1001)) < 1000
    assert caller.count("cached_plan_bytes") <= MIB


def test_the_newest_eager_calls_are_kept(start):
    caller = Caller(start())
    limit = caller.info().limits["max_cached_eager_ops"]
    for size in range(1, limit + 10):
        caller.op("ReLU", zeros(size))
    assert caller.count("cached_plans") == limit


@pytest.mark.parametrize("op", ["ReLU", "Add", "Reshape"])
def test_a_long_chain_compiles(caller, op):
    """A pass that is quadratic or recursive would not get through it."""
    others, attrs = {"Add": (["b"], {}), "Reshape": ([], {"shape": [1, 2]})}.get(op, ([], {}))
    network = chain(op, 99_999, [1, 2], *others, **attrs)
    # Each Add of a constant can join the product before it.
    network.nodes[0].inputs[0] = "product"
    network.nodes.append(node("MatMul", ["x", "w"], "product"))
    one = m.Initializer(kind="one")
    network.parameters.append(zeros(2, 2, name="w"))
    network.parameters.append(m.Tensor(name="b", dtype="float32", shape=[2], init=one))
    result = memoryview(caller.run(network).outputs[0].data).cast("f")
    assert list(result) == [99_999 if op == "Add" else 0] * 2
    caller.service.DeleteSession(m.DeleteSessionRequest(session_id=caller.session))


def test_a_message_past_the_limit_is_refused(caller):
    size = caller.info().limits["max_message_bytes"]
    tensor = m.Tensor(dtype="uint8", shape=[size], data=bytes(size))
    assert refusal(lambda: caller.op("ReLU", tensor)).code == grpc.StatusCode.RESOURCE_EXHAUSTED
