"""The process's one client, which connects when it is first needed."""

from __future__ import annotations

import threading
from collections.abc import Callable

from opserve import Client, Options, messages
from opserve._ops import look_up


class Runtime:
    def __init__(self) -> None:
        self.connect: Callable[[], Client] = Client
        # What the targets "GPU" and "Ascend" stand for.
        self.accelerator = "auto"
        # Counts the changes to Cells and primitives, after which graphs must be recorded anew.
        self.epoch = 0
        self._client: Client | None = None
        self._connecting = threading.Lock()
        self._target = ""
        self._precision = "strict"

    @property
    def client(self) -> Client:
        if self._client is None:
            with self._connecting:
                if self._client is None:
                    self._client = self.connect()
                    self._client._defaults.update(self.options)
        return self._client

    @property
    def options(self) -> Options:
        backend = "cpu" if self._target == "CPU" else self.accelerator
        return Options(backend=backend, precision=self._precision)

    def select(self, target: str, precision: str) -> None:
        self._target, self._precision = target, precision
        if self._client is not None:
            self._client._defaults.update(self.options)

    @property
    def is_connected(self) -> bool:
        return self._client is not None

    def has_op(self, name: str) -> bool:
        return name in self.client._catalogue

    def schema(self, name: str) -> messages.OpInfo:
        return look_up(self.client._catalogue, name)


runtime = Runtime()
