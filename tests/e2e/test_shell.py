"""The CLI as a shell sees it: signals and completion."""

import os
import re
import signal
import subprocess

import pytest
from tests.support.server import PATIENCE_SECONDS, eventually

import opserve


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_command_frees_its_session(start, workload, how):
    server = start("--session-lease=3600")
    command = [os.environ["OPSERVE_PROGRAM"], "bench", workload("neg"), "--seconds=200"]
    with (
        opserve.Client(server.grpc) as observer,
        subprocess.Popen(
            [*command, "--server", server.grpc],
            stderr=subprocess.PIPE,
            # A background job inherits SIGINT as ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process,
    ):
        try:
            eventually(lambda: observer.info().counters["resident_tensors"] > 0)
            process.send_signal(how)
            assert process.communicate(timeout=PATIENCE_SECONDS) == (None, b"")
        finally:
            process.kill()
        assert process.returncode == -how
        eventually(lambda: observer.info().counters["sessions"] == 1)


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        (["co"], ["compare", "completion"]),
        (["--server", "box:1", "models", "l"], ["list", "load"]),
        (["test", "--j"], ["--jobs", "--json", "--junit"]),
        (["run", "--j"], ["--json"]),
        (["test", "--mode", ""], ["eager", "graph"]),
        (["models", "list", "--backend", "=", "c"], ["cpu", "cuda"]),
        (["completion", ""], ["bash", "fish", "zsh"]),
        (["--token-file", "te"], []),  # Bash then offers files.
    ],
)
def test_bash_completes(cli, words, offered):
    script = cli("completion", "bash").stdout
    script += 'COMP_WORDS=(opserve "$@") COMP_CWORD=$#; _opserve; echo "${COMPREPLY[@]}"'
    output = subprocess.check_output(["bash", "-c", script, "bash", *words], text=True)
    assert sorted(output.split()) == offered


@pytest.mark.parametrize(("shell", "form"), [("zsh", r"--{}[=\[]"), ("fish", "-l {} ")])
def test_the_other_scripts_have_the_flags_of_the_help(cli, shell, form):
    script = cli("completion", shell).stdout
    flags = set(re.findall(r"--([a-z][a-z-]+)", cli("compare", "--help").stdout))
    assert "rtol" in flags
    assert not [flag for flag in flags if not re.search(form.format(flag), script)]


def test_an_unknown_shell_is_refused(cli):
    assert cli("completion", "csh").returncode == 2
