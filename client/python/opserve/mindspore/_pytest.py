"""What `pytest -p opserve.mindspore` adds."""

from __future__ import annotations

import re
from collections.abc import Generator
from pathlib import Path
from typing import Any, cast

import pytest

from opserve import Client, Credentials, errors
from opserve.mindspore import _alias
from opserve.mindspore._post_mortem import RunLog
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

_LOG = pytest.StashKey[RunLog]()

_alias.install()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("opserve").addoption(
        "--opserve-compare",
        metavar="DIR",
        help="compare a failed test's networks with the reference, and write reproducers there",
    )


def pytest_configure(config: pytest.Config) -> None:
    for marker in _MARKERS:
        config.addinivalue_line("markers", f"{marker}: one of MindSpore's")
    runtime.accelerator = config.getoption("opserve_backend")
    if address := config.getoption("opserve_server"):
        names = ("token_file", "tls_ca", "tls_cert", "tls_key", "tls_server_name")
        given = cast(Credentials, {name: config.getoption(f"opserve_{name}") for name in names})
        runtime.connect = lambda: Client(address, **given)


@pytest.hookimpl(hookwrapper=True)
def pytest_collection() -> Generator[None, None, None]:
    """A file that imports a missing name then fails only in the tests that use it."""
    _alias.StandIn.defers_errors = True
    yield
    _alias.StandIn.defers_errors = False


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    if item.config.getoption("opserve_compare") is None:
        yield
        return
    item.stash[_LOG] = RunLog()
    with item.stash[_LOG].recording():
        yield


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    report = (yield).get_result()
    if report.when == "call" and (log := item.stash.get(_LOG, None)) is not None:
        del item.stash[_LOG]
        if report.failed:
            folder = item.config.invocation_params.dir / item.config.getoption("opserve_compare")
            name = re.sub(r"[^\w.-]+", "_", f"{Path(item.path).stem}.{item.name}")[:200]
            report.sections.append(("opserve compare", log.compare(folder / name)))


def pytest_terminal_summary(terminalreporter: Any) -> None:
    """So that no one takes a CPU's pass for a GPU's."""
    terminalreporter.write_line(f"opserve: {_what_ran()}")


def _what_ran() -> str:
    if not runtime.is_connected:
        return "nothing ran on a server"
    client = runtime.client
    try:
        client.synchronize()
        described = {one.name: one.description for one in client.info().backends}
    except errors.Error:
        described = {}
    ran = sorted(client._session.backends)
    if not ran:
        return "nothing ran on a server"
    names = [f"{name} ({described[name]})" if name in described else name for name in ran]
    fallbacks = ", with some steps on a fallback" if client._session.has_fallen_back else ""
    return f"ran on {' and '.join(names)}{fallbacks}" + ("" if "cuda" in ran else ", and on no GPU")
