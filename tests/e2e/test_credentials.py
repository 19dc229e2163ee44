"""Tokens and TLS in the CLI, which stands for the C++ library, and in the Python client."""

import json
import os
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from tests.support.certificates import Authority
from tests.support.models import add_model, plus
from tests.support.server import serve

import opserve

TOKEN = "correct-horse-battery-staple-0123"
WRONG = "incorrect-horse-battery-staple-45"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clés d'accès")
    (folder / "token").write_text(TOKEN + "\n")
    (folder / "wrong").write_text(WRONG + "\n")
    add_model(folder / "models", "add", None, plus(1))
    return folder


@pytest.fixture(scope="module")
def authority(folder):
    return Authority(folder)


@pytest.fixture(scope="module")
def good(folder, authority):
    identity = authority.issue("client")
    files = {"tls_ca": authority.cert, "tls_cert": identity.cert, "tls_key": identity.key}
    return {"token_file": folder / "token", **files}


@pytest.fixture(scope="module")
def address(folder, authority):
    """Of a server that wants a token and a certificate, and whose own is for the name alone."""
    own = authority.issue("server", hosts="DNS:localhost")
    flags = [f"--tls-cert={own.cert}", f"--tls-key={own.key}", f"--tls-client-ca={authority.cert}"]
    flags += [f"--token-file={folder / 'token'}", f"--model-repository={folder / 'models'}"]
    with serve(*flags, log_file=folder / "log") as server:
        yield server.grpc.replace("127.0.0.1", "localhost")


def flags_of(credentials):
    return [f"--{name.replace('_', '-')}={value}" for name, value in credentials.items() if value]


@pytest.fixture
def refusal(cli):
    """Checks that both clients fail alike, and show no token."""

    def check(address, credentials, exit_code, reason, words, cause=""):
        done = cli("info", "--json", "--server", address, *flags_of(credentials))
        error = json.loads(done.stdout)["error"]
        assert (done.returncode, error["reason"], error.get("cause", "")) == (
            exit_code,
            reason,
            cause,
        ), error
        assert words in done.stderr and done.stderr.count("\n") == 1
        with pytest.raises(opserve.Error, match=words) as caught:
            opserve.Client(address, **credentials)
        assert (caught.value.reason, caught.value.cause) == (reason, cause)
        assert "horse" not in done.stdout + done.stderr + str(caught.getrepr(showlocals=True))

    return check


def test_every_command_takes_credentials(cli, address, good, workload, tmp_path):
    file = workload("neg")
    np.save(tmp_path / "large.npy", np.ones(2 << 20, np.float32))  # It travels in streams.
    for command in [
        ["test", file],
        ["run", file],
        ["op", "Neg", tmp_path / "large.npy"],
        ["bench", file, "--seconds=0.01"],
        ["compare", file],
        ["explain", file],
        ["fuzz", "Neg", "--calls=2"],
        ["ops"],
        ["models", "list"],
    ]:
        done = cli(*command, "--server", address, *flags_of(good), cwd=tmp_path)
        assert done.returncode == 0, done.stderr


def test_python_takes_credentials_on_every_kind_of_call(address, good):
    with opserve.Replicas(address, **good) as replicas, replicas.connect() as client:
        assert replicas.infer("add", {"x": [[1.0]]})["y"].tolist() == [[2]]
        assert (-client.tensor(np.ones(2 << 20, np.float32))).numpy().sum() == -(2 << 20)
        assert "horse" not in repr([vars(client), vars(replicas), vars(client._session)])


def test_variables_give_credentials_and_flags_come_first(cli, address, good, folder, monkeypatch):
    for name, value in good.items():
        monkeypatch.setenv(f"OPSERVE_{name.upper()}", str(value))
    assert cli("info", "--server", address).returncode == 0
    opserve.Client(address).close()
    monkeypatch.setenv("OPSERVE_TOKEN", WRONG)
    assert cli("info", "--server", address).returncode == 2
    with pytest.raises(opserve.UnauthenticatedError):
        opserve.Client(address)
    assert cli("info", "--server", address, "--token-file", folder / "token").returncode == 0
    opserve.Client(address, token=TOKEN).close()


def test_a_private_server_ignores_them(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("OPSERVE_TLS_CA", str(tmp_path / "absent"))
    assert cli("info").returncode == 0
    with opserve.Client() as client:
        assert (
            stat.S_IMODE(Path(client.address.removeprefix("unix:")).parent.stat().st_mode) == 0o700
        )


def test_files_work_as_windows_saves_them(cli, address, good, tmp_path):
    saved = {name: tmp_path / name for name in good}
    for name, file in good.items():
        text = ("# For CI\n\n " if name == "token_file" else "") + file.read_text()
        saved[name].write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert cli("info", "--server", address, *flags_of(saved)).returncode == 0
    opserve.Client(address, **saved).close()


@pytest.mark.parametrize(
    ("name", "contents", "words"),
    [
        ("token_file", None, "No such file"),
        ("token_file", b"\r\n# none\r\n", "holds no token"),
        ("token_file", TOKEN.encode("utf-16"), "UTF-16"),
        ("token_file", f"“{TOKEN}”".encode(), "printable ASCII"),
        ("tls_ca", TOKEN.encode(), "no certificate in PEM form"),
        ("tls_key", b"-----BEGIN ENCRYPTED PRIVATE KEY-----", "passphrase"),
    ],
)
def test_a_bad_file_is_named(refusal, address, good, tmp_path, name, contents, words):
    if contents:
        (tmp_path / "file").write_bytes(contents)
    refusal(address, {**good, name: tmp_path / "file"}, 2, "INVALID_FILE", words)


def test_a_missing_or_wrong_token_is_refused(refusal, address, good, folder):
    refusal(address, {**good, "token_file": None}, 2, "UNAUTHENTICATED", "wants credentials")
    refusal(address, {**good, "token_file": folder / "wrong"}, 2, "UNAUTHENTICATED", "refused")


def test_each_failure_of_tls_has_its_cause(refusal, address, good, authority, start, tmp_path):
    def check(address, changes, cause, words):
        refusal(address, {**good, **changes}, 3, "SERVER_UNREACHABLE", words, cause)

    check(address, {"tls_ca": Authority(tmp_path).cert}, "UNTRUSTED_CERTIFICATE", "not trusted")
    check(address.replace("localhost", "127.0.0.1"), {}, "WRONG_HOST_NAME", "another host name")
    check(address, {"tls_key": authority.issue("other").key}, "INVALID_TLS_FILES", "key is not")
    no_tls = dict.fromkeys(["tls_ca", "tls_cert", "tls_key"])
    check(address, no_tls, "CONNECTION_CLOSED", "if it uses TLS")
    check(start().grpc, {}, "SERVER_WITHOUT_TLS", "does not use TLS")


def test_the_certificates_name_may_be_given(cli, address, good):
    by_number, named = address.replace("localhost", "127.0.0.1"), {"tls_server_name": "localhost"}
    assert cli("info", "--server", by_number, *flags_of(good | named)).returncode == 0
    opserve.Client(by_number, **good, **named).close()


def test_health_needs_no_token(cli, address, good, tmp_path):
    credentials = {**good, "token_file": tmp_path / "absent"}
    assert cli("health", "--server", address, *flags_of(credentials)).returncode == 0


def test_a_token_typed_as_a_flag_is_not_repeated(cli):
    done = cli("info", "--token", TOKEN)
    assert done.returncode == 2 and "--token-file" in done.stderr and TOKEN not in done.stderr


def test_the_pytest_plugin_takes_credentials_and_shows_none(address, good, tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import os, opserve\n"
        "def test_passes(opserve_client):\n"
        "    assert int(opserve_client.tensor(2) + 2) == 4\n"
        "def test_fails(opserve_address, opserve_credentials):\n"
        "    opserve.Client(opserve_address, token=os.environ['WRONG'], **opserve_credentials)\n"
    )
    options = [flag.replace("--", "--opserve-", 1) for flag in flags_of(good | {"server": address})]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "--showlocals", *options],
        cwd=tmp_path,
        env={**os.environ, "WRONG": WRONG},
        capture_output=True,
        text=True,
    )
    assert "1 failed, 1 passed" in done.stdout and "UnauthenticatedError" in done.stdout
    assert "horse" not in done.stdout + done.stderr
