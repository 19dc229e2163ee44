"""Runs each page's commands in order, in a folder that looks like a checkout.

Each page has a network of its own with only loopback, so it can use the usual ports.
tests/kernels/diagnosis runs the `console` blocks of diagnosis.md, and tests/client/python runs
python.md. Of other `console` blocks, and of commands that cannot run here, the flags and paths must
exist.
"""

import functools
import os
import re
import shlex
import shutil
import sys

import numpy as np
import pytest

from tests.deploy.tree import ROOT, TREE, run
from tests.manual.pages import PAGES, blocks, commands
from tests.support.models import add_model, model_bytes, node, plus

CANNOT_RUN = {
    r"--backend[ =]cuda|--device cuda|gpu-check|--cuda-library": "needs a GPU or the host harness",
    r"\bdocker ": "needs a Docker engine",
    r"^(helm|kubectl) ": "needs a cluster",
    r"^(micromamba|pip|perf_analyzer|grpcurl|ssh) ": "needs other software",
    r"\btests/st/": "needs MindSpore's tests",
    r"\brows/": "follows ./dev bench",
    r"\./dev (?!opserved?\b|install |python )": "is a build or a check of its own",
}
# These pages speak of the reader's own models and photos. The others need only a checkout.
NEED_READERS_FILES = {
    "cli.md",
    "containers.md",
    "metrics.md",
    "scaling.md",
    "serving.md",
    "triton.md",
}
# docker run would have started the server that the last two commands ask.
SERVER_OF = {"containers.md": "opserved --token-file tokens --model-repository models"}

STAND_IN_FOR_DEV = f"""#!/bin/sh
command=$1; shift
case $command in
  install) ln -s {shlex.quote(str(TREE))} "$1" ;;
  python) exec {shlex.quote(sys.executable)} "$@" ;;
  *) exec "$command" "$@" ;;
esac
"""


def obstacle(command):
    return next((why for pattern, why in CANNOT_RUN.items() if re.search(pattern, command)), None)


def lay_out_checkout(folder):
    for name in ("bench", "client", "deploy", "docs", "tests"):
        (folder / name).symlink_to(ROOT / name)
    (folder / "dev").write_text(STAND_IN_FOR_DEV)
    (folder / "dev").chmod(0o755)


def lay_out_readers_files(folder):
    shutil.copy(ROOT / "tests/client/lib/files/rgb.jpg", folder / "cat.jpg")
    nodes = [node("Conv", ["x", "w"], ["c"]), node("Flatten", ["c"], ["y"])]
    weight = np.ones((5, 3, 32, 32), np.float32)
    classifier = model_bytes(nodes, {"x": [1, 3, 32, 32]}, {"y": [1, 5]}, w=weight)
    (folder / "model.onnx").write_bytes(classifier)
    (folder / "labels.txt").write_text("a\nb\nc\nd\ne\n")
    add_model(folder / "models", "resnet", None, classifier)
    add_model(folder / "models", "simple", None, plus(1))


def as_typed(command):
    assert not command.endswith("&"), "the next command would race it"
    if "compare docs/loud_input.json" in command:
        return f"finds_a_fault {command}"
    if not re.match(r"(\S*/|\./dev )?opserved\b(?! --(help|version))", command):
        return command
    # A server on the default ports takes the place of those before it.
    return ("" if "--grpc-port" in command else "stop_servers; ") + f"in_own_terminal {command}"


def runnable(page):
    return [command for command in commands(page) if not obstacle(command)]


@pytest.mark.parametrize("page", [page for page in PAGES if runnable(page)], ids=lambda p: p.name)
def test_a_pages_commands_succeed(page, tmp_path):
    lay_out_checkout(tmp_path)
    if page.name in NEED_READERS_FILES:
        lay_out_readers_files(tmp_path)
    lines = runnable(page)
    if page.name in SERVER_OF:
        lines.insert(-2, SERVER_OF[page.name])
    script = [f"source {shlex.quote(str(ROOT / 'tests/manual/session.sh'))}"]
    for line in lines:
        script += [f"echo {shlex.quote('$ ' + line)} >&2", as_typed(line)]
    alone = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--unshare-pid", "--proc", "/proc"]
    env = {"PATH": f"{TREE}/bin:{os.environ['PATH']}", "PYTHONPATH": ROOT / "client/python"}

    run(*alone, "--die-with-parent", "bash", "-c", "\n".join(script), cwd=tmp_path, env=env)


@functools.cache
def help_of(*program):
    return run(*program, "--help")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_that_cannot_run_here_name_only_what_exists(page):
    shown = re.findall(r"^\$ (.*)", "".join(blocks(page, "console")), re.M)
    for command in [*filter(obstacle, commands(page)), *shown]:
        if found := re.search(r"\bopserve(?:d|:cpu) (-.*)", command):
            usage = help_of(TREE / "bin/opserved")
        elif found := re.search(r"(?:^|dev |bin/)opserve ((\w+).*)", command):
            usage = help_of(TREE / "bin/opserve") + help_of(TREE / "bin/opserve", found[2])
        for flag in re.findall(r"--[\w-]+", found[1]) if found else []:
            assert re.search(rf"{flag}(?![\w-])", usage), command
        for path in re.findall(r"(?<= )(?:bench|conformance|deploy|docs|tests)/\S+", command):
            assert (ROOT / path).exists(), command
    offered = "|".join(["help", *re.findall(r"\./dev (\S+)", help_of(ROOT / "dev"))]).split("|")
    assert set(re.findall(r"\./dev ([a-z-]+)", page.read_text())) <= set(offered)


def test_the_servers_table_has_the_flags_of_its_help():
    section = (ROOT / "docs/server.md").read_text().partition("## Flags")[2].partition("\n## ")[0]
    first_column = " ".join(re.findall(r"^\| (.*?) \|", section, re.M))
    tabled = set(re.findall(r"--\w[\w-]*", first_column))
    usage = help_of(TREE / "bin/opserved")
    # Of a flag with several names, the first.
    assert tabled == set(re.findall(r"^ +(?:-\w, +)?(--[\w-]+)", usage, re.M))
