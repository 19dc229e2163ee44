"""A server of one's own, on a Unix socket."""

from __future__ import annotations

import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from opserve.errors import UnavailableError

_START_TIMEOUT = 120  # A GPU can take most of a minute to start.
_STOP_TIMEOUT = 10
_FLAGS = ["--grpc-port", "0", "--log-level", "warn"]

# The shell becomes the server, and leaves a watcher in their process group. Our end of the pipe
# closes however this process ends, even by SIGKILL, and the watcher then cleans up.
_WATCHED = """
folder=$1; shift
exec 3<&0 </dev/null
(trap '' TERM; read -r _ <&3; kill -TERM 0; rm -rf -- "$folder") >/dev/null 2>&1 &
exec "$@" 3<&- >&2
"""


class PrivateServer:
    """Starts `opserved` with `flags`, and stops it on `close` or when this process ends.

    The program is `program`, or else $OPSERVE_SERVER_PROGRAM, or else the one that came in the
    wheel, or else `opserved` on the PATH. Its log goes to standard error.
    """

    def __init__(
        self, *flags: str | os.PathLike[str], program: str | os.PathLike[str] | None = None
    ) -> None:
        name = os.fspath(program or os.environ.get("OPSERVE_SERVER_PROGRAM") or _default_program())
        found = shutil.which(name)
        if found is None:
            raise _cannot_start(f"there is no program {name!r}")
        self._folder = tempfile.mkdtemp(prefix="opserve-", dir=_folder_for_sockets())
        path = os.path.join(self._folder, "grpc")
        self.address = f"unix:{path}"
        command = [found, "--unix-socket", path, *_FLAGS, *flags]
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHED, "opserved", self._folder, *command],
            stdin=subprocess.PIPE,
            start_new_session=True,
        )
        self.pid = self._process.pid
        try:
            self._wait_until_listening(path)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._process.terminate()
        try:
            self._process.wait(_STOP_TIMEOUT)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        if self._process.stdin is not None:
            self._process.stdin.close()
        shutil.rmtree(self._folder, ignore_errors=True)

    def __enter__(self) -> PrivateServer:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _wait_until_listening(self, path: str) -> None:
        deadline = time.monotonic() + _START_TIMEOUT
        while not _takes_connections(path):
            if (status := self._process.poll()) is not None:
                raise _cannot_start(f"it ended with status {status}, and standard error says why")
            if time.monotonic() > deadline:
                raise _cannot_start(f"it was not ready in {_START_TIMEOUT} s")
            time.sleep(0.005)


def _default_program() -> str:
    bundled = Path(__file__).parents[1] / "opserve_server/bin/opserved"
    return str(bundled) if bundled.exists() else "opserved"


def _folder_for_sockets() -> str:
    """A socket's whole path must fit in 107 bytes, and gRPC reads it as part of a URI."""
    folder = tempfile.gettempdir()
    suits = len(folder) <= 72 and folder.isascii() and not set(folder) & set("%?#")
    return folder if suits else "/tmp"


def _takes_connections(path: str) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(path) == 0


def _cannot_start(cause: str) -> UnavailableError:
    return UnavailableError(
        f"cannot start a private server: {cause}; name a running one with OPSERVE_SERVER, or the "
        "program with OPSERVE_SERVER_PROGRAM",
        "SERVER_UNREACHABLE",
    )
