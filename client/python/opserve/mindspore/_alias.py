"""Makes `import mindspore` give this front end, under all of MindSpore's module paths."""

from __future__ import annotations

import dis
import importlib
import importlib.abc
import re
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import FrameType, ModuleType
from typing import Any, NoReturn

from opserve.mindspore._errors import unsupported

_OURS = "opserve.mindspore"
# MindSpore spreads these over many modules. Here each of those has all the names.
_MERGED = {
    r"\.ops\.operations\.\w+_ops": ".ops.operations",
    r"\.ops\.(functional|composite(\.(base|\w+_ops))?)": ".ops",
    r"\.ops\.function(\.\w+_func|\.grad(\.grad_func)?)?": ".ops",
    r"\.nn\.(layer|loss|optim|wrap)(\.[a-z_]+)?|\.nn\.(grad|learning_rate_schedule)": ".nn",
    r"\.common\.jit_config": ".common.api",
    r"\.ops\._primitive_cache": ".ops.primitive",
    r"\.train(\.serialization)?": ".train.serialization",
}
# Those of which opserve has nothing.
_ABSENT = re.compile(
    r"mindspore\.(amp|boost|communication|dataset|experimental|parallel|profiler|rewrite|scipy"
    r"|_checkparam|_extends|train\.(callback|model))(\.(vision|transforms|management|optim))?"
)


class StandIn(ModuleType):
    """One of MindSpore's modules. Its submodules are set on it, and so hide none of our names."""

    # Whether `from mindspore import Missing` leaves the error to the first use of the name.
    defers_errors = False

    def __getattr__(self, name: str) -> Any:
        ours = sys.modules.get(_our_name(self.__name__) or "", ModuleType("absent"))
        if name == "__all__":
            return [one for one in vars(ours) if not one.startswith("_")]
        value = getattr(ours, name, None)
        if value is not None and not isinstance(value, ModuleType):
            return value
        whole = f"{self.__name__}.{name}"
        if _our_name(whole):
            return importlib.import_module(whole)
        if value is not None and value.__name__.startswith(f"{_OURS}.") and name[0] != "_":
            return importlib.import_module(value.__name__.removeprefix("opserve."))
        if not _is_from_import(sys._getframe(1)):
            raise AttributeError(f"opserve lacks {whole}")
        if StandIn.defers_errors:
            return _Missing(name, (), {"_name": whole})
        raise ImportError(f"opserve lacks {whole}")

    def __dir__(self) -> list[str]:
        return list(self.__all__)


class _Missing(type):
    """A class, so that others can be derived from it."""

    _name: str

    def __call__(cls, *arguments: Any, **keywords: Any) -> NoReturn:
        raise unsupported(cls._name)

    def __getattr__(cls, name: str) -> NoReturn:
        raise AttributeError(f"opserve lacks {cls._name}")


def _is_from_import(frame: FrameType) -> bool:
    return frame.f_code.co_code[frame.f_lasti] == dis.opmap["IMPORT_FROM"]


def _our_name(name: str) -> str | None:
    """Of the module that stands in for one of MindSpore's."""
    path = name.removeprefix("mindspore")
    for pattern, merged in _MERGED.items():
        if re.fullmatch(pattern, path):
            return _OURS + merged
    is_private = path.rpartition(".")[2].startswith("_")
    return _OURS + path if _OURS + path in sys.modules and not is_private else None


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.partition(".")[0] != "mindspore":
            return None
        if _our_name(name) is None and not (StandIn.defers_errors and _ABSENT.fullmatch(name)):
            raise ModuleNotFoundError(f"opserve lacks {name}", name=name)
        return ModuleSpec(name, self, is_package=True)

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return StandIn(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass


def install() -> None:
    """It comes before a MindSpore that is installed."""
    if not isinstance(sys.modules.get("mindspore", StandIn("")), StandIn):
        raise RuntimeError("MindSpore itself was imported before opserve.mindspore")
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())
