"""opserve's programs. It is apart from the client, so that starting one imports no library."""

import os
import signal
import sys


def _become(name: str) -> None:
    # Python ignores these, and a program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    program = os.path.join(os.path.dirname(__file__), "bin", name)
    os.execv(program, [program, *sys.argv[1:]])


def opserve() -> None:
    _become("opserve")


def opserved() -> None:
    _become("opserved")
