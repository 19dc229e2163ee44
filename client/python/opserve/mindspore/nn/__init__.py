"""Cells. The package's own `__init__` gathers them from the folders here."""

from __future__ import annotations

from typing import Any

from opserve.mindspore.nn.cell import Cell

__all__ = ["Cell"]


def __getattr__(name: str) -> Any:
    raise AttributeError(f"opserve lacks nn.{name}")
