"""Who gets in."""

import ssl
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import grpc
import numpy as np
import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

from tests.server.access.calling import (
    ALICE,
    BOB,
    CHECK,
    INFERENCE,
    JSON_REQUEST,
    OPS,
    REFLECTION,
    SERVING,
    WATCH,
    connect,
    error_on,
    refused,
)
from tests.support.certificates import Authority
from tests.support.server import exchange

PROBES = {CHECK, WATCH, f"{INFERENCE}/ServerLive", f"{INFERENCE}/ServerReady"}


def assert_is_served(caller):
    assert caller.native("CreateSession").session_id
    assert caller.infer("plus", np.array([[1, 2]])).tolist() == [2, 3]
    assert caller.rest("/v2/models/plus/infer", JSON_REQUEST).json()["outputs"][0]["data"] == [2, 3]


def assert_may_only_probe(caller, cause):
    with refused("UNAUTHENTICATED", cause, "UNAUTHENTICATED"):
        caller.native("CreateSession")
    for path, body in [("/v2", None), ("/v2/models/plus/infer", JSON_REQUEST)]:
        reply = caller.rest(path, body)
        assert (reply.status, reply.headers["WWW-Authenticate"]) == (401, "Bearer")
        assert cause in reply.json()["error"]
    for method in PROBES:
        assert caller.open(method).send(b"").receive() == SERVING  # Also `live` and `ready`.
    assert caller.call(CHECK) == SERVING
    for path in ("/v2/health/live", "/v2/health/ready"):
        assert caller.rest(path).status == 200
        assert exchange(caller.server.metrics, path).status == 200


def fields(message, *numbers):
    """The strings or messages at a path of field numbers."""
    if not numbers:
        return [message]
    known = UnknownFieldSet(Empty.FromString(message))
    found = [field.data for field in known if field.field_number == numbers[0]]
    return [inner for each in found for inner in fields(each, *numbers[1:])]


def all_methods(caller):
    """As reflection lists them, so a new one is tested with no change here."""
    reflection = caller.open(REFLECTION)
    for name in fields(reflection.send(b"\x3a\x00").receive(), 6, 1, 1):
        reply = reflection.send(b"\x22" + bytes([len(name)]) + name).receive()
        for service in FileDescriptorProto.FromString(fields(reply, 4, 1)[0]).service:
            yield from (f"{name.decode()}/{method.name}" for method in service.method)


def test_every_method_but_the_probes_needs_a_token(start, caller, tokens):
    server = start(tokens)
    alice, stranger = caller(server, ALICE), caller(server)
    methods = set(all_methods(alice))
    assert PROBES | {REFLECTION, f"{OPS}/RunOps", "opserve.v1.DiagnosisService/Compare"} < methods
    for method in methods - PROBES | {REFLECTION.replace("v1", "v1alpha")}:
        with refused("UNAUTHENTICATED", "needs a token"):
            stranger.open(method).receive()  # It sends no request, and none is waited for.
        admitted = alice.open(method).send(b"")
        admitted.close()
        with suppress(grpc.RpcError):
            list(admitted.call)  # The status comes after the replies.
        assert admitted.call.code().name not in ("UNAUTHENTICATED", "UNIMPLEMENTED"), method


def test_the_role_infer_reaches_only_what_an_inference_needs(start, caller, models, tmp_path):
    (tmp_path / "tokens").write_text(f"{ALICE}\tinfer\r\n{BOB}\n{ALICE}\n")
    alice = caller(start(f"--token-file={tmp_path / 'tokens'}", models), ALICE)
    allowed = set()
    for method in all_methods(alice):
        if method != WATCH:
            call = alice.open(method)
            call.close()
            with suppress(grpc.RpcError):
                list(call.call)
        if method == WATCH or call.call.code().name != "PERMISSION_DENIED":
            allowed.add(method)
    names = """ModelInfer ModelStreamInfer ModelReady ModelMetadata ModelConfig ModelStatistics
        ServerMetadata SystemSharedMemoryStatus SystemSharedMemoryRegister
        SystemSharedMemoryUnregister CudaSharedMemoryUnregister"""
    assert allowed == PROBES | {REFLECTION} | {f"{INFERENCE}/{name}" for name in names.split()}
    assert alice.infer("plus", np.array([[1, 2]])).tolist() == [2, 3]
    paths = ["repository/index", "repository/models/plus/load", "repository/models/plus/unload"]
    for path in (*paths, "logging", "trace/setting", "models/plus/trace/setting"):
        assert alice.rest(f"/v2/{path}", {}).status == 403


def test_only_a_listed_token_is_accepted(start, caller, tokens, models):
    server = start(tokens, models)
    assert_is_served(caller(server, ALICE))
    assert_is_served(caller(server, BOB))
    assert_may_only_probe(caller(server), "needs a token")
    for wrong in (ALICE[:-1], ALICE + "0", ALICE.upper(), f"{ALICE} {BOB}"):
        assert_may_only_probe(caller(server, wrong), "does not accept")
    for header, status in [(ALICE, 401), (f"Basic {ALICE}", 401), ("Bearer ", 401)]:
        assert server.rest("/v2", headers={"Authorization": header}).status == status
    assert server.rest("/v2", headers={"Authorization": f"bearer  {ALICE}"}).status == 200


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v2/health/live/../../models/plus", None),
        ("/v2/health/ready", {}),
        ("/v2/models/plus/ready", None),
        ("/v2/repository/index?/v2/health/live", {}),
        (f"/nothing?access_token={ALICE}", None),
    ],
)
def test_what_only_looks_like_a_probe_needs_a_token(start, tokens, models, path, body):
    server = start(tokens, models)
    assert server.rest(path, body).status == 401
    assert exchange(server.metrics, path, body).status in (404, 413)


def test_a_strangers_request_is_not_waited_for(start, caller, tokens):
    server = start(tokens)
    with connect(server.http) as connection:
        connection.sendall(b"POST /v2/repository/index HTTP/1.1\r\nContent-Length: 9999999\r\n\r\n")
        assert error_on(connection)[0] == 401
    assert server.rest("/v2/repository/index", bytes(20 << 20)).status == 401
    headers = {f"x-{number}": "a" * 30000 for number in range(3)}
    assert "65536 bytes" in server.rest("/v2/health/live", headers=headers).json()["error"]
    for method in PROBES:
        assert caller(server).open(method).receive() == SERVING


@pytest.mark.parametrize(
    "method", [f"{OPS}/RunOpp", "opserve.v2.OpService/RunOp", "x/" + "y" * 9000]
)
def test_an_unknown_method_is_named(start, caller, tokens, method):
    with refused("UNIMPLEMENTED", f'no gRPC method "/{method[:100]}', "UNSUPPORTED"):
        caller(start(tokens), ALICE).call(method)


def test_a_token_file_may_come_from_any_editor(start, caller, tmp_path):
    file = tmp_path / "my tökens.txt"
    file.write_bytes(f"\ufeff{ALICE}\r\n\r\n#ours\r\n \t{BOB} ".encode())
    server = start(f"--token-file={file}")
    statuses = [caller(server, token).rest("/v2").status for token in (ALICE, BOB, "#ours")]
    assert statuses == [200, 200, 401]


def failure_of(start, *flags):
    server = start(*flags, ready=False)
    assert server.wait() == 2
    return server.log()


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "holds no token"),
        (b"\xef\xbb\xbf\r\n  \n# nobody\n", "holds no token"),
        (ALICE.encode("utf-16"), "UTF-16"),
        (f"{BOB}\nBearer {ALICE}".encode(), "line 2"),
        (f"{ALICE} admin".encode(), "line 1"),
        (None, "No such file"),
    ],
)
def test_a_bad_token_file_stops_the_start(start, tmp_path, contents, cause):
    if contents is not None:
        (tmp_path / "tokens").write_bytes(contents)
    log = failure_of(start, f"--token-file={tmp_path}/tokens")
    assert "--token-file" in log and cause in log
    assert ALICE not in log and BOB not in log


def test_bad_tls_files_stop_the_start(start, authority, identity, tls, tmp_path):
    other, expired = authority.issue("other"), authority.issue("expired", expired=True)
    locked, cut = tmp_path / "locked", tmp_path / "cut"
    lock = ["pkey", "-aes128", "-passout", "pass:word", "-in", identity.key, "-out", locked]
    subprocess.run([Path(sys.base_prefix, "bin/openssl"), *lock], check=True)
    cut.write_bytes(identity.cert.read_bytes()[:200])
    for cert, key, cause in [
        (identity.cert, other.key, "not the key of --tls-cert"),
        (identity.key, identity.cert, "holds no certificate"),
        (identity.cert, locked, "passphrase"),
        (expired.cert, expired.key, "has expired"),
        (cut, identity.key, "OpenSSL refuses it"),
        (tmp_path, identity.key, "Is a directory"),
    ]:
        assert cause in failure_of(start, f"--tls-cert={cert}", f"--tls-key={key}")
    assert "--tls-client-ca" in failure_of(start, *tls, f"--tls-client-ca={identity.key}")
    assert "requires --tls-key" in failure_of(start, tls[0])
    assert "requires --tls-cert" in failure_of(start, f"--tls-client-ca={authority.cert}")
    assert "name is empty" in failure_of(start, "--token-file", "")
    assert "--grpc-root-cert" in failure_of(start, *tls, "--grpc-use-ssl-mutual=1")


def test_tls(start, caller, models, authority, identity, tmp_path):
    both = tmp_path / "from windows.pem"
    text = "\ufeff" + identity.cert.read_text() + identity.key.read_text()
    both.write_text(text, newline="\r\n")
    server = start(models, f"--tls-cert={both}", f"--tls-key={both}")
    with refused("UNAVAILABLE"):
        caller(server).native("GetServerInfo")
    with pytest.raises(ConnectionError):
        server.rest("/v2")
    secure = caller(server, trusts=authority)
    assert_is_served(secure)
    large = {"inputs": [JSON_REQUEST["inputs"][0] | {"shape": [1, 10**6], "data": [1] * 10**6}]}
    assert secure.rest("/v2/models/plus/infer", large).json()["outputs"][0]["data"] == [2] * 10**6


@pytest.mark.parametrize("spelling", ["own", "triton"])
def test_mutual_tls(start, caller, models, authority, identity, mutual_tls, tmp_path, spelling):
    tritons = ["--grpc-use-ssl-mutual=true", f"--grpc-root-cert={authority.cert}"]
    tritons += [f"--grpc-server-cert={identity.cert}", f"--grpc-server-key={identity.key}"]
    server = start(models, *(mutual_tls if spelling == "own" else tritons))
    assert_may_only_probe(caller(server, trusts=authority), "needs a client certificate")
    for forged in (Authority(tmp_path).issue("alice"), authority.issue("old", expired=True)):
        forger = caller(server, trusts=authority, shows=forged)
        with refused("UNAVAILABLE"):
            forger.native("GetServerInfo")
        with pytest.raises((ssl.SSLError, ConnectionError)):
            forger.rest("/v2")
    assert_is_served(caller(server, trusts=authority, shows=authority.issue("alice")))


def test_tokens_and_certificates_together_are_both_needed(
    start, caller, models, tokens, authority, mutual_tls
):
    with tempfile.TemporaryDirectory(dir="/tmp") as short:  # A socket's path has 107 bytes at most.
        server = start(models, tokens, *mutual_tls, f"--unix-socket={short}/s")
        shown = authority.issue("alice")
        assert_may_only_probe(caller(server, ALICE, authority), "needs a client certificate")
        assert_may_only_probe(caller(server, None, authority, shown), "needs a token")
        assert_is_served(caller(server, ALICE, authority, shown))
        assert caller(server, ALICE, address=f"unix:{short}/s").native("CreateSession").session_id
        with refused("UNAUTHENTICATED"):
            caller(server, address=f"unix:{short}/s").native("CreateSession")


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_no_secret_reaches_the_log(start, caller, tokens, models, log_format):
    tracing = {"GRPC_TRACE": "all", "GRPC_VERBOSITY": "debug"}
    server = start(tokens, models, "--log-level=debug", f"--log-format={log_format}", env=tracing)
    alice, wrong = caller(server, ALICE), "wrong-5d2e8b1a"
    assert_is_served(alice)
    assert_may_only_probe(caller(server, wrong), "does not accept")
    session = alice.native("CreateSession").session_id
    for who in (alice, caller(server, BOB)):
        with refused("NOT_FOUND"):
            who.native("GetTensor", session_id=session, id=1)
    assert alice.rest(f"/v2/models/none?access_token={ALICE}").status == 404
    assert server.stop() == 0
    log = server.log()
    assert "was refused" in log and "GetTensor failed" in log
    assert not [secret for secret in (ALICE, BOB, wrong, session) if secret in log]


def test_a_token_is_taken_as_it_is_written(start, caller, models, tmp_path):
    (tmp_path / "tokens").write_text("a%41%u0041%2\nbB\n")
    server = start(models, f"--token-file={tmp_path / 'tokens'}")
    assert_is_served(caller(server, "a%41%u0041%2"))
    assert_may_only_probe(caller(server, "b%42"), "does not accept")


def test_an_intermediate_authority_needs_no_root(start, caller, models, tls, authority, tmp_path):
    team = Authority(tmp_path, "team", parent=authority)
    server = start(models, *tls, f"--tls-client-ca={team.cert}")
    assert_is_served(caller(server, trusts=authority, shows=team.issue("member")))
    outsider = caller(server, trusts=authority, shows=authority.issue("outsider"))
    with pytest.raises(OSError):
        outsider.rest("/v2")
