import re
import signal
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.support.certificates import Authority
from tests.support.models import add_model, plus
from tests.support.server import eventually, exchange, serve
from tests.support.slow_link import SlowLink


def test_a_server_serves_its_models_on_all_three_ports(start, cli, tmp_path):
    add_model(tmp_path / "models", "plus", None, plus(2))
    server = start("--model-repository", tmp_path / "models")
    x = {"name": "x", "datatype": "FP32", "shape": [1, 2], "data": [1, 5]}
    reply = server.rest("/v2/models/plus/infer", {"inputs": [x]})
    assert reply.json()["outputs"][0]["data"] == [3, 7]
    assert 'model="plus"' in server.scrape()
    assert "plus" in cli("--server", server.grpc, "models", "list").stdout


def test_a_server_that_dies_unasked_fails_the_test(tmp_path):
    with (
        pytest.raises(AssertionError, match="status -9"),
        serve(log_file=tmp_path / "log") as server,
    ):
        server.process.send_signal(signal.SIGKILL)


def test_a_server_that_does_not_start_says_why(start):
    with pytest.raises(AssertionError, match="--no-such-flag"):
        start("--no-such-flag")


@pytest.mark.parametrize(
    "report",
    [
        "==12==ERROR: AddressSanitizer: heap-use-after-free",
        "==12==ERROR: LeakSanitizer: detected memory leaks",
        "WARNING: ThreadSanitizer: data race (pid=12)",
        "a.cc:1:2: runtime error: signed integer overflow",
    ],
)
def test_a_sanitizers_report_fails_the_test_even_after_a_kill(tmp_path, report):
    prefix = ["sh", "-c", 'echo "$0" >&2; exec "$@"', report]
    with (
        pytest.raises(AssertionError, match=re.escape(report)),
        serve(log_file=tmp_path / "log", prefix=prefix) as server,
    ):
        server.kill()


def shake_hands(identity, context):
    serving = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    serving.load_cert_chain(identity.cert, identity.key)
    ours, theirs = socket.socketpair()
    with ThreadPoolExecutor() as pool, ours:
        accepted = pool.submit(serving.wrap_socket, theirs, server_side=True)
        with context.wrap_socket(ours, server_hostname="127.0.0.1") as secured, accepted.result():
            return secured.getpeercert()["subject"]


def test_an_authority_vouches_for_its_own_current_certificates(tmp_path):
    authority, other = Authority(tmp_path), Authority(tmp_path, "other")
    assert shake_hands(authority.issue("a"), authority.context()) == ((("commonName", "a"),),)
    for identity, words in [
        (other.issue("b"), "issuer"),
        (authority.issue("c", expired=True), "expired"),
        (authority.issue("d", hosts="DNS:localhost"), "mismatch"),
    ]:
        with pytest.raises(ssl.SSLCertVerificationError, match=words):
            shake_hands(identity, authority.context())


def test_a_slow_link_stalls_in_a_request_and_then_passes_the_rest(start):
    server, body = start(), b"{" + b" " * (1 << 20) + b"}"
    with (
        ThreadPoolExecutor(1) as pool,
        closing(SlowLink(server.http, 8 << 20, stall_after=len(body) // 2)) as link,
    ):
        reply = pool.submit(exchange, link.address, "/v2/repository/index", body)
        eventually(link.stalled.is_set)
        assert server.rest("/v2/health/live").status == 200 and not reply.done()
        link.resume()
        assert reply.result().json() == []
