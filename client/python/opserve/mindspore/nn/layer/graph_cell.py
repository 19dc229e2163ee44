"""A Cell of an exported model."""

from __future__ import annotations

from typing import Any

import opserve
from opserve import errors
from opserve._structure import map_leaves
from opserve.mindspore._core import Tensor, unsupported
from opserve.mindspore._errors import translated
from opserve.mindspore.nn.cell import Cell


class GraphCell(Cell):
    """`graph` is what `mindspore.load` gave."""

    def __init__(self, graph: opserve.Network, params_init: Any = None) -> None:
        super().__init__()
        if not isinstance(graph, opserve.Network):
            raise TypeError(f"GraphCell takes what load gave, got {type(graph).__name__}")
        if params_init:
            raise unsupported("GraphCell's params_init")
        self.graph = graph

    def construct(self, *inputs: Tensor) -> Any:
        try:
            results = self.graph(*(opserve.Tensor(x._value()) for x in inputs))
        except errors.Error as error:
            raise translated(error) from None
        return map_leaves(lambda y: Tensor._of(y._value), results)
