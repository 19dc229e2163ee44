"""`import mindspore`, under pytest and in a script."""

import os
import subprocess
import sys

import pytest

TESTS = """
import numpy as np
import pytest
import mindspore.context as context
import mindspore.ops.operations._grad_ops as G
from mindspore import Tensor, jit
from mindspore.common import dtype as mstype
from mindspore.ops import functional as F, operations as P
from mindspore.ops.function.grad.grad_func import grad
from mindspore.ops.operations.math_ops import Add, NoSuchOp

@pytest.mark.level0
@pytest.mark.platform_x86_gpu_training
def test_passes():
    context.set_context(mode=context.GRAPH_MODE, device_target="GPU")
    assert Add is P.Add and grad is F.grad and G.ReluGrad
    assert Add()(Tensor(1, mstype.int8), 2).asnumpy() == 3

def test_needs_what_is_missing():
    NoSuchOp()

@pytest.mark.parametrize("wrap", [jit, lambda f: f], ids=["graph", "eager"])
def test_overflows(wrap):
    context.set_context(device_target="Ascend", ascend_config={"precision_mode": "force_fp16"})
    assert np.isfinite(wrap(lambda x: x * x)(Tensor([300.0])).asnumpy())
"""


def python(folder, *arguments):
    paths = map(os.path.abspath, os.environ["PYTHONPATH"].split(os.pathsep))
    program = os.path.abspath(os.environ["OPSERVE_SERVER_PROGRAM"])
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(paths), "OPSERVE_SERVER_PROGRAM": program}
    env.pop("PYTEST_PLUGINS", None)
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    folder = tmp_path_factory.mktemp("suite")
    (folder / "test_it.py").write_text(TESTS)
    flags = ["-p", "opserve.mindspore", "--strict-markers", "--opserve-compare", "found"]
    return folder, python(folder, "-m", "pytest", *flags, "--opserve-backend=cpu").stdout


def test_a_missing_primitive_fails_only_the_test_that_uses_it(session):
    _, output = session
    assert "3 failed, 1 passed" in output
    assert "opserve lacks mindspore.ops.operations.math_ops.NoSuchOp" in output


def test_the_summary_names_the_back_end(session):
    (line,) = [line for line in session[1].splitlines() if line.startswith("opserve: ")]
    assert line.startswith("opserve: ran on cpu") and line.endswith("on no GPU")


@pytest.mark.parametrize("case", ["graph", "eager"])
def test_a_failure_is_compared_and_leaves_a_reproducer(session, case):
    folder, output = session
    found = folder / f"found/test_it.test_overflows_{case}_"
    assert "diverged at 'Mul.0'" in (found / "compare.txt").read_text()
    assert f"opserve test {found}/repro.json" in output
    assert (found / "repro.json").exists()
    assert not (folder / "found/test_it.test_passes").exists()


def test_a_script_gets_its_arguments_and_an_error_for_a_missing_name(tmp_path):
    (tmp_path / "script.py").write_text(
        "import sys, mindspore as ms\n"
        "print(ms.Tensor([1, 2]) * int(sys.argv[2]), hasattr(ms.nn, 'Nothing'))\n"
        "from mindspore.nn import Nothing\n"
    )
    done = python(tmp_path, "-m", "opserve.mindspore", "script.py", "--times", "3")
    assert (done.returncode, done.stdout) == (1, "[3 6] False\n")
    assert "ImportError: opserve lacks mindspore.nn.Nothing" in done.stderr
