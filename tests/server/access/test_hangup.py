"""SIGHUP reloads tokens and certificates."""

import http.client
import os
import shutil
import signal
from contextlib import closing

import numpy as np
import pytest
from opserve import messages as pb

from tests.server.access.calling import (
    ALICE,
    BOB,
    INFERENCE,
    infer_request,
    pending,
    refused,
    y_of,
)
from tests.support.certificates import Authority, Identity
from tests.support.server import eventually

CAROL = "carol-91be04c7a2d35f60"
X = np.array([[1, 2]])


def reload(server):
    """Returns what the log says of it."""

    def reports():
        return [line for line in server.log().splitlines() if "SIGHUP" in line]

    before = len(reports())
    server.process.send_signal(signal.SIGHUP)
    return eventually(lambda: reports()[before:])[0]


def run_an_op(stream):
    return stream.send(pb.RunOpsRequest(entries=[{}])).receive()


def status_on(connection):
    connection.request("GET", "/v2")
    with connection.getresponse() as response:
        response.read()
        return response.status


def test_sessions_follow_their_token(start, caller, tokens, tmp_path):
    server = start(tokens)
    alice, bob, carol = (caller(server, token) for token in (ALICE, BOB, CAROL))
    session = alice.native("CreateSession").session_id
    (tmp_path / "tokens").write_text(f"{CAROL}\n{BOB}\n# A comment.\n{ALICE}\n")
    assert "reloaded" in reload(server)
    alice.native("RenewSession", session_id=session)
    for other in (bob, carol):
        assert other.rest("/v2").status == 200
        with refused("NOT_FOUND"):
            other.native("RenewSession", session_id=session)


def test_a_new_role_holds_on_an_open_stream_too(start, caller, tokens, tmp_path):
    server = start(tokens)
    stream = caller(server, ALICE).open_ops()
    (tmp_path / "tokens").write_text(f"{ALICE} infer")
    reload(server)
    with refused("PERMISSION_DENIED", 'role "infer"'):
        run_an_op(stream)


def test_a_revoked_token_finishes_what_runs_and_gets_no_more(
    start, caller, tokens, models, tmp_path
):
    server = start(tokens, models)
    alice, bob = caller(server, ALICE), caller(server, BOB)
    revoked, kept = alice.open_ops(), bob.open_ops()
    running = alice.start(f"{INFERENCE}/ModelInfer", infer_request("pairs", X))
    eventually(lambda: pending(server) == 1)
    (tmp_path / "tokens").write_text(BOB)
    reload(server)
    with refused("UNAUTHENTICATED", "does not accept the token"):
        alice.native("CreateSession")
    with refused("UNAUTHENTICATED", "does not accept the token"):
        run_an_op(revoked)
    assert alice.rest("/v2").status == 401
    assert run_an_op(kept)
    assert bob.infer("pairs", X).tolist() == y_of(running.result()).tolist() == [2, 3]


@pytest.fixture
def files(tmp_path, authority, identity):
    """Copies that a test may change, by their flags."""
    sources = {"tls-cert": identity.cert, "tls-key": identity.key, "tls-client-ca": authority.cert}
    return {f"--{flag}": shutil.copy(path, tmp_path / flag) for flag, path in sources.items()}


def flags_of(files):
    return [f"{flag}={path}" for flag, path in files.items()]


def test_a_new_certificate_serves_new_connections(start, caller, files, authority, tmp_path):
    server = start(*flags_of(files))
    shown = authority.issue("alice")
    old = caller(server, trusts=authority, shows=shown)
    session, stream = old.native("CreateSession").session_id, old.open_ops()
    other = Authority(tmp_path / "other")
    renewed = other.issue("server")
    shutil.copy(renewed.cert, files["--tls-cert"])
    shutil.copy(renewed.key, files["--tls-key"])
    reload(server)
    new = caller(server, trusts=other, shows=shown)
    new.native("RenewSession", session_id=session)
    assert new.rest("/v2").status == 200
    assert run_an_op(stream)
    with pytest.raises(OSError):
        old.rest("/v2")


def test_a_removed_authority_is_refused_on_open_connections(
    start, caller, files, authority, tmp_path
):
    removed, team = Authority(tmp_path / "removed"), Authority(tmp_path, "team", parent=authority)
    files["--tls-client-ca"].write_text(removed.cert.read_text() + team.cert.read_text())
    server = start(*flags_of(files))
    member = team.issue("member")
    (tmp_path / "chain").write_text(member.cert.read_text() + team.cert.read_text())
    stays = caller(server, trusts=authority, shows=Identity(tmp_path / "chain", member.key))
    goes = caller(server, trusts=authority, shows=removed.issue("outsider"))
    kept, revoked = stays.open_ops(), goes.open_ops()
    with closing(http.client.HTTPSConnection(server.http, context=goes.tls)) as connection:
        assert status_on(connection) == 200
        shutil.copy(authority.cert, files["--tls-client-ca"])  # The root now vouches for the team.
        reload(server)
        assert status_on(connection) == 401
    with refused("UNAUTHENTICATED", "no longer accepts"):
        goes.native("CreateSession")
    with refused("UNAUTHENTICATED", "no longer accepts"):
        run_an_op(revoked)
    assert run_an_op(kept)


@pytest.mark.parametrize("flag", ["--token-file", "--tls-cert", "--tls-key", "--tls-client-ca"])
def test_one_bad_file_keeps_all_the_old_ones(start, caller, files, authority, tmp_path, flag):
    files["--token-file"] = tmp_path / "tokens"
    files["--token-file"].write_text(ALICE)
    server = start(*flags_of(files))
    files["--token-file"].write_text(BOB)
    files[flag].write_text("# Nothing.\n")
    report = reload(server)
    assert "keeping the old" in report and flag in report
    shown = authority.issue("alice")
    assert caller(server, ALICE, authority, shown).native("CreateSession").session_id
    assert caller(server, BOB, authority, shown).rest("/v2").status == 401


def test_a_signal_during_the_start_is_not_lost(start, caller, tmp_path):
    pipe, later = tmp_path / "tokens", tmp_path / "later"
    os.mkfifo(pipe)
    later.write_text(BOB)
    server = start(f"--token-file={pipe}", ready=False)
    with pipe.open("w") as first:  # The server is now reading it.
        later.replace(pipe)
        server.process.send_signal(signal.SIGHUP)
        first.write(ALICE)
    server.wait_until_ready()
    eventually(lambda: caller(server, BOB).rest("/v2").status == 200)


def test_a_server_without_credentials_goes_on(start, caller):
    server = start()
    assert "no tokens or certificates" in reload(server)
    assert caller(server).native("CreateSession").session_id
