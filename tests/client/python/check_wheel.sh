#!/usr/bin/env bash
# Checks that the wheel of ./dev package is all that MindSpore's tests need.
# usage: check_wheel.sh PYTHON WHEEL
set -euo pipefail

python=$1 wheel=$(realpath "$2")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

"$python" -m venv venv
venv/bin/pip install --quiet --disable-pip-version-check --no-compile "$wheel" pytest

# With no variable that could name another server, program or library.
run() { env -i PATH=/usr/bin:/bin HOME="$work" "$@"; }

cat >test_pool.py <<'END'
import mindspore as ms
import numpy as np
import pytest
from mindspore import Tensor, nn, ops


class Pool(nn.Cell):
    def __init__(self):
        super().__init__()
        self.pool = ops.MaxPool(kernel_size=2, strides=2)

    def construct(self, x):
        return self.pool(x)


@pytest.mark.parametrize("mode", [ms.GRAPH_MODE, ms.PYNATIVE_MODE])
def test_pool(mode):
    ms.set_context(mode=mode, device_target="GPU")
    y = Pool()(Tensor(np.arange(16).reshape(1, 1, 4, 4), ms.float32))
    assert y.asnumpy().tolist() == [[[[5, 7], [13, 15]]]]
END
run venv/bin/python -m pytest -q -p opserve.mindspore test_pool.py

# The CLI finds the server beside itself.
run venv/bin/opserve info >/dev/null
run venv/bin/opserved --version

packages=$(venv/bin/python -c 'import sysconfig; print(sysconfig.get_path("platlib"))')
test -s "$packages"/opserve-*.dist-info/licenses/bundled/README.md
test ! -e "$packages/mindspore"
# Only glibc comes from outside the wheel.
if run ldd "$packages"/opserve_server/bin/* | grep ' => ' |
  grep -vE "=> $packages/opserve_server/|^\s*lib(c|m|dl|rt|pthread|resolv)\.so"; then
  echo "check_wheel: the wheel lacks those libraries" >&2
  exit 1
fi
