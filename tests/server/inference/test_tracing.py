"""OpenTelemetry traces, and the calls that set traces and the log."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from callers import TRANSPORTS, Caller, metric, row
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.server import HOST, eventually, reserved_port

TRACE_ID, CALLER_ID = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
X = row(1)


class Collector(HTTPServer):
    def __init__(self):
        super().__init__((HOST, 0), Receiver)
        self.spans, self.resource = [], {}

    def flags(self, *settings):
        url = f"opentelemetry,url=http://{HOST}:{self.server_port}/v1/traces"
        return [f"--trace-config={s}" for s in ("mode=opentelemetry", url, *settings)]

    def traced(self):
        """The ids of the requests."""
        return [attributes(s)["triton.request_id"] for s in self.spans if s.name == "InferRequest"]

    def tree(self, parent):
        children = [span for span in self.spans if span.parent_span_id == parent]
        children.sort(key=lambda span: span.start_time_unix_nano)
        return [(span.name, self.tree(span.span_id)) for span in children]


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        assert (self.path, self.headers["Content-Type"]) == ("/v1/traces", "application/x-protobuf")
        body = self.rfile.read(int(self.headers["Content-Length"]))
        for part in ExportTraceServiceRequest.FromString(body).resource_spans:
            self.server.resource = attributes(part.resource)
            self.server.spans += [span for scope in part.scope_spans for span in scope.spans]
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


def attributes(owner):
    return {a.key: a.value.string_value or a.value.int_value for a in owner.attributes}


@pytest.fixture
def collector():
    with Collector() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_trace_continues_the_callers(collector, start, transport):
    flags = collector.flags("level=TIMESTAMPS", "rate=0", "opentelemetry,resource=team=a=b")
    server = start(*flags, "--load-model=chain")
    caller = Caller(transport, server)
    parent = f"00-{TRACE_ID}-{CALLER_ID}"
    caller.y("chain", X, request_id="ours", headers={"traceparent": f"{parent}-01"})
    for header in (f"{parent}-00", "nonsense"):
        caller.y("chain", X, request_id="not ours", headers={"traceparent": header})
    assert server.stop() == 0  # It sends what waits.

    queue, compute = ("queue", []), ("compute", [])
    steps = [("versions", [queue, ("compile", []), compute]), ("versions", [queue, compute])]
    assert collector.tree(bytes.fromhex(CALLER_ID)) == [("InferRequest", [("chain", steps)])]
    assert collector.traced() == ["ours"]
    assert {span.trace_id.hex() for span in collector.spans} == {TRACE_ID}
    assert collector.resource.items() >= {"service.name": "opserve", "team": "a=b"}.items()
    by_name = {span.name: span for span in collector.spans}
    model = {"triton.model_name": "versions", "triton.model_version": 2}
    assert attributes(by_name["versions"]) == model
    assert all(0 < span.start_time_unix_nano <= span.end_time_unix_nano for span in collector.spans)


def test_the_rate_and_the_count_choose_requests_and_a_failure_shows(collector, start):
    quick = "opentelemetry,bsp_schedule_delay=10"
    flags = collector.flags("level=TIMESTAMPS", "rate=3", "count=2", quick)
    caller = Caller("grpc", start(*flags, "--load-model=versions"))
    for number in range(1, 13):
        caller.y("versions", X, request_id=str(number))
    caller.client.update_trace_settings(settings={"trace_rate": "1", "trace_count": "1"})
    with caller.fails("INVALID_ARGUMENT", "shape"):
        caller.y("versions", X[0], request_id="bad")
    eventually(lambda: "bad" in collector.traced())
    assert collector.traced() == ["3", "6", "bad"]
    assert "its shape must be" in collector.spans[-1].status.message


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_settings_for_the_server_and_for_a_model(collector, start, transport):
    server = start(*collector.flags("rate=7"), "--load-model=chain")
    caller = Caller(transport, server)

    def update(model="", **changes):
        caller.client.update_trace_settings(model, changes)
        found = caller.get("trace_settings", model)
        if caller.is_grpc:
            found = {name: setting["value"] for name, setting in found["settings"].items()}
            return found["trace_level"], *found["trace_rate"]
        return found["trace_level"], found["trace_rate"]

    assert update("versions", trace_level=["TIMESTAMPS"], trace_rate="1") == (["TIMESTAMPS"], "1")
    assert update(trace_rate="5") == (["OFF"], "5")
    for model in ("versions", "chain"):
        caller.y(model, X, request_id=model)
    assert update("versions", trace_level=None, trace_rate=None) == (["OFF"], "5")
    caller.y("versions", X, request_id="late")
    for bad in ({"trace_rate": "-1"}, {"trace_level": ["ALL"]}, {"trace_file": "traces.json"}):
        with caller.fails("INVALID_ARGUMENT", next(iter(bad))):
            update(trace_count="3", **bad)
    with caller.fails("NOT_FOUND", "absent"):
        update("absent")
    assert update(trace_rate=None) == (["OFF"], "7")
    assert server.stop() == 0
    assert collector.traced() == ["versions"]


def test_tracing_needs_its_mode(server):
    caller = Caller("grpc", server)
    with caller.fails("INVALID_ARGUMENT", "mode=opentelemetry"):
        caller.client.update_trace_settings(settings={"trace_level": ["TIMESTAMPS"]})


def test_a_collector_that_is_away_fails_no_request(start):
    with reserved_port() as port:
        settings = ["mode=opentelemetry", "level=TIMESTAMPS", "rate=1"]
        settings += [f"opentelemetry,url={HOST}:{port}", "opentelemetry,bsp_schedule_delay=1"]
        server = start(*(f"--trace-config={s}" for s in settings), "--load-model=versions")
        caller = Caller("grpc", server)
        eventually(lambda: caller.y("versions", X).any() and "traces are dropped" in server.log())
        caller.y("versions", X)
        assert server.stop() == 0
    assert server.log().count("traces are dropped") == 1


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_log_settings(start, transport):
    server = start()
    caller = Caller(transport, server)
    caller.client.update_log_settings({"log_info": False, "log_verbose_level": 1})
    caller.client.load_model("versions")
    caller.y("versions", X, request_id="seen")
    with caller.fails("INVALID_ARGUMENT", "log_file"):
        caller.client.update_log_settings({"log_info": True, "log_file": "elsewhere"})
    eventually(lambda: 'request "seen"' in server.log())
    assert "serves version" not in server.log()
    found = caller.get("log_settings")
    if caller.is_grpc:
        found = {name: next(iter(value.values())) for name, value in found["settings"].items()}
    wanted = {"log_info": False, "log_warning": True, "log_verbose_level": 1, "log_file": ""}
    assert found.items() >= wanted.items()


def test_metrics_config(start):
    settings = ["summary_latencies=true", "summary_quantiles=0.5:0.05", "histogram_latencies=true"]
    flags = [f"--metrics-config={s}" for s in (*settings, "counter_latencies=false")]
    server = start(*flags, "--load-model=batched")
    Caller("grpc", server).y("batched", X)
    text, model = server.scrape(), {"model": "batched", "version": "1"}
    waited = metric(text, "nv_inference_queue_summary_us", quantile="0.5", **model)
    assert waited == pytest.approx(
        metric(text, "opserve_queue_duration_seconds_sum", **model) * 1e6
    )
    assert metric(text, "nv_inference_first_response_histogram_ms_count", **model) == 1
    assert metric(text, "nv_model_load_duration_secs", **model) > 0
    assert metric(text, "nv_inference_queue_duration_us", **model) is None
