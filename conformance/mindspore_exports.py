"""Has MindSpore export and run networks, and holds opserve to its outputs on the exported files."""

# ruff: noqa: B905  (MindSpore 2.0 needs Python 3.9, whose zip has no `strict`.)

from __future__ import annotations

import contextlib
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import mindspore as ms
import numpy as np
from common import Opserve, WorkloadFile, argument_parser
from mindspore_check.exported_networks import NETWORKS, Network

BACKENDS = ["reference", "cpu"]


def flattened(result: Any) -> list[np.ndarray]:  # noqa: ANN401
    if isinstance(result, (tuple, list)):
        return [array for item in result for array in flattened(item)]
    return [result.asnumpy() if isinstance(result, ms.Tensor) else np.asarray(result)]


def randomize(cell: ms.nn.Cell, random: np.random.Generator) -> None:
    for parameter in cell.get_parameters():
        values = random.normal(0, 0.5, parameter.shape).astype(np.float32)
        parameter.set_data(ms.Tensor(abs(values) + 0.1 if "variance" in parameter.name else values))


def example_of(first: np.ndarray, last: np.ndarray) -> ms.Tensor:
    """The sizes in which the two differ are dynamic."""
    tensor = ms.Tensor(first)
    shape = [a if a == b else None for a, b in zip(first.shape, last.shape)]
    return ms.Tensor(shape=shape, dtype=tensor.dtype) if None in shape else tensor


def write_workload(path: Path, network: Network) -> None:
    """The export goes beside it. A network with parameters gets new ones from a checkpoint."""
    random = np.random.default_rng(0)
    cell = network.build().set_train(False)
    cases = [
        [
            random.normal(size=x).astype("f4") if isinstance(x, tuple) else np.array(x, "i4")
            for x in case
        ]
        for case in network.cases
    ]
    files = {"mindir": f"{path.stem}.mindir"}
    randomize(cell, random)
    examples = map(example_of, cases[0], cases[-1])
    ms.export(cell, *examples, file_name=str(path.with_suffix("")), file_format="MINDIR")
    if network.has_checkpoint:
        randomize(cell, random)
        files["checkpoint"] = f"{path.stem}.ckpt"
        ms.save_checkpoint(cell, str(path.with_suffix(".ckpt")))

    file = WorkloadFile(path)
    names = cell.construct.__code__.co_varnames[1:]
    expected = [flattened(cell(*map(ms.Tensor, case))) for case in cases]
    file.write(
        {
            "source": f"MindSpore {ms.__version__}",
            "network": files,
            "cases": [
                {
                    "inputs": file.tensors(dict(zip(names, case))),
                    "expect": file.tensors({f"output{i}": y for i, y in enumerate(outputs)}),
                }
                for case, outputs in zip(cases, expected)
            ],
            "rtol": 1e-4,
            "atol": 1e-5,
        }
    )


@contextlib.contextmanager
def working_in(folder: Path) -> Iterator[None]:
    """MindSpore leaves files in the current folder."""
    before = Path.cwd()
    os.chdir(folder)
    try:
        yield
    finally:
        os.chdir(before)


def check_exports(opserve: Opserve, folder: Path, names: list[str]) -> int:
    """Gives the number of failures. Leaves a workload file for each network in `folder`."""
    folder = folder.resolve()
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    ms.set_context(mode=ms.GRAPH_MODE, device_target="CPU")
    release = tuple(map(int, ms.__version__.split(".")[:2]))
    exported = [name for name in names if NETWORKS[name].since <= release]
    with working_in(folder):
        for name in exported:
            write_workload(folder / f"{name}.json", NETWORKS[name])
    failed = set()
    for backend in BACKENDS if exported else []:
        for path, verdict in opserve.test(folder, backend).items():
            if not verdict.passed:
                print(f"FAIL {path} on {backend}\n     {verdict.message}")
                failed.add(path)
    print(
        f"exports of MindSpore {ms.__version__}: {len(exported) - len(failed)} agree, "
        f"{len(names) - len(exported)} skipped, {len(failed)} failed"
    )
    return len(failed)


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("networks", nargs="*", metavar="NETWORK", help="all of them by default")
    args = parser.parse_args()
    if unknown := [name for name in args.networks if name not in NETWORKS]:
        parser.error(f"no such network: {', '.join(unknown)}; there are {', '.join(NETWORKS)}")
    opserve = Opserve(args.opserve, args.opserved)
    return 1 if check_exports(opserve, args.cache / "exports", args.networks or [*NETWORKS]) else 0


if __name__ == "__main__":
    sys.exit(main())
