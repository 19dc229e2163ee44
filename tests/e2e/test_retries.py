"""What each client sends again, against a stand-in that fails as it is told."""

import json
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

import opserve
from opserve import messages

CODES = {
    "QUEUE_FULL": grpc.StatusCode.RESOURCE_EXHAUSTED,
    "UNKNOWN_OP": grpc.StatusCode.INVALID_ARGUMENT,
}
LOST = ""  # No reason, as when the connection breaks.


class StandIn(grpc.GenericRpcHandler):
    """Fails `method` with each of `reasons` in turn. All else gets an empty message."""

    def __init__(self, method, reasons):
        self.method, self.reasons, self.calls, self.affinities = method, list(reasons), 0, set()
        self.server = grpc.server(ThreadPoolExecutor(2), [self])
        self.address = f"127.0.0.1:{self.server.add_insecure_port('127.0.0.1:0')}"

    def __enter__(self):
        self.server.start()
        return self

    def __exit__(self, *exception):
        self.server.stop(0).wait()

    def service(self, call):
        self.affinities.add(dict(call.invocation_metadata).get("opserve-affinity"))
        if call.method.endswith("/" + self.method):
            return grpc.unary_unary_rpc_method_handler(self.answer)
        reply = messages.CreateSessionResponse(lease_seconds=600).SerializeToString()
        return grpc.unary_unary_rpc_method_handler(
            lambda *_: reply if call.method.endswith("/CreateSession") else b""
        )

    def answer(self, request, context):
        self.calls += 1
        if not self.reasons:
            return b""
        if reason := self.reasons.pop(0):
            info = messages.ErrorInfo(reason=reason).SerializeToString()
            detail = {"type_url": "type.googleapis.com/google.rpc.ErrorInfo", "value": info}
            status = messages.Status(details=[detail]).SerializeToString()
            context.set_trailing_metadata([("grpc-status-details-bin", status)])
        context.abort(CODES.get(reason, grpc.StatusCode.UNAVAILABLE), "as told")


def python_failure(call):
    try:
        call()
    except opserve.Error as error:
        return error.reason
    return None


@pytest.mark.parametrize(
    ("method", "reasons", "calls", "failure"),
    [
        ("OpenModel", ["QUEUE_FULL"] * 2 + ["UNKNOWN_OP"], 3, "UNKNOWN_OP"),
        ("OpenModel", ["QUEUE_FULL"] * 9, 6, "QUEUE_FULL"),
        ("OpenModel", ["QUEUE_TIMEOUT"], 1, "QUEUE_TIMEOUT"),
        ("OpenModel", ["SHUTTING_DOWN"], 1, "SHUTTING_DOWN"),
        ("OpenModel", [LOST], 1, "SERVER_UNREACHABLE"),
        ("GetNetwork", [LOST, "UNKNOWN_OP"], 2, "UNKNOWN_OP"),
        ("CreateSession", ["QUEUE_FULL", "UNKNOWN_OP"], 2, "UNKNOWN_OP"),
    ],
)
def test_a_session_repeats_only_what_is_safe(cli, method, reasons, calls, failure):
    with StandIn(method, reasons) as server:
        done = cli("run", "model", "--json", "--server", server.address)
        assert (server.calls, json.loads(done.stdout)["error"]["reason"]) == (calls, failure)
        assert len(server.affinities) == 1 and None not in server.affinities

    def open_model():
        with opserve.Client(server.address) as client:
            client.open_model("model")

    with StandIn(method, reasons) as server:
        assert (python_failure(open_model), server.calls) == (failure, calls)
        assert len(server.affinities) == 1 and None not in server.affinities


def test_a_server_that_dies_during_a_call_is_not_called_unreachable(cli):
    with StandIn("OpenModel", [LOST]) as server:
        done = cli("run", "model", "--server", server.address)
    assert done.returncode == 3 and "lost the server" in done.stderr
    assert "cannot reach" not in done.stderr


def test_retries_end_before_the_deadline():
    with StandIn("OpenModel", ["QUEUE_FULL"] * 1000) as server:
        with (
            opserve.Client(server.address, max_attempts=1000) as client,
            opserve.options(timeout=3),
        ):
            assert python_failure(lambda: client.open_model("model")) == "QUEUE_FULL"
        assert 1 <= server.calls < 10


@pytest.mark.parametrize(
    ("reasons", "calls", "failure"),
    [
        ([LOST, "SHUTTING_DOWN", "MODEL_NOT_READY", "QUEUE_FULL"], 5, None),
        (["QUEUE_TIMEOUT"], 1, "QUEUE_TIMEOUT"),
        (["UNKNOWN_OP"], 1, "UNKNOWN_OP"),
    ],
)
def test_an_inference_is_repeated_unless_the_fault_lasts(reasons, calls, failure):
    with StandIn("ModelInfer", reasons) as server, opserve.Replicas(server.address) as replicas:
        assert (python_failure(lambda: replicas.infer("model", {})), server.calls) == (
            failure,
            calls,
        )
        assert server.affinities == {None}
