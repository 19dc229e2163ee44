"""What `pytest -p opserve.mindspore` adds."""

from __future__ import annotations

from collections.abc import Generator

import pytest

from opserve.mindspore import _alias
from opserve.mindspore._runtime import runtime

_PLATFORMS = (
    "cpu",
    "cpu_training",
    "gpu",
    "gpu_training",
    "ascend_training",
    "ascend910b_training",
)
_MARKERS = (
    *(f"level{level}" for level in range(5)),
    *(f"platform_{host}_{one}" for host in ("x86", "arm") for one in _PLATFORMS),
    *("env_onecard", "env_single", "env_card"),
)

_alias.install()


def pytest_configure(config: pytest.Config) -> None:
    for marker in _MARKERS:
        config.addinivalue_line("markers", f"{marker}: one of MindSpore's")
    runtime.accelerator = config.getoption("opserve_backend")


@pytest.hookimpl(hookwrapper=True)
def pytest_collection() -> Generator[None, None, None]:
    """A file that imports a missing name then fails only in the tests that use it."""
    _alias.StandIn.defers_errors = True
    yield
    _alias.StandIn.defers_errors = False
