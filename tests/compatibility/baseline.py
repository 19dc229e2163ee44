"""`./dev python -m tests.compatibility.baseline` moves the baseline to this tree, at a release."""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import opserve

ROOT = Path(__file__).parents[2]
PROTOCOLS = Path(__file__).with_name("protocols.binpb")
OPS = Path(__file__).with_name("ops.json")
REQUIRED = "(required)"

_BUF = Path(sys.base_prefix) / "bin" / "buf"

# By an op's name: its "inputs", its "dtypes", and its "attributes" with their defaults.
Ops = dict[str, dict[str, Any]]


def broken_protocols(tree: Path) -> str:
    """What `buf breaking` says of the buf.yaml and proto/ in a folder. Nothing, if all is well."""
    command = [str(_BUF), "breaking", "--against", str(PROTOCOLS)]
    done = subprocess.run(command, cwd=tree, capture_output=True, text=True)
    # That message has no fields, so giving it some under another name breaks nobody.
    lines = (done.stdout + done.stderr).splitlines()
    faults = [line for line in lines if 'changed type from "inference.UnreadSection"' not in line]
    is_broken = done.returncode and (faults or not lines)
    return "\n".join([*faults, f"status {done.returncode}"]) if is_broken else ""


def served_ops() -> Ops:
    with opserve.PrivateServer("--backend=cpu") as server, opserve.Client(server.address) as client:
        catalogue = client._catalogue
    return {
        name: {
            "inputs": list(op.inputs),
            "dtypes": list(op.dtypes),
            "attributes": {
                a.name: json.loads(a.default_value) if a.default_value else REQUIRED
                for a in op.attributes
            },
        }
        for name, op in catalogue.items()
    }


def broken_ops(old: Ops, new: Ops) -> Iterator[str]:
    """An op may gain dtypes, and optional attributes and last inputs. All else breaks a caller."""
    for name, was in old.items():
        if (now := new.get(name)) is None:
            yield f"{name} is gone"
            continue
        kept, added = now["inputs"][: len(was["inputs"])], now["inputs"][len(was["inputs"]) :]
        if kept != was["inputs"] or not all(input.startswith("[") for input in added):
            yield f"{name} takes {now['inputs']}, and took {was['inputs']}"
        yield from (f"{name} has lost {d}" for d in was["dtypes"] if d not in now["dtypes"])
        for key, default in was["attributes"].items():
            if key not in now["attributes"]:
                yield f"{name} has lost {key}"
            elif default not in (REQUIRED, now["attributes"][key]):
                yield f"{name}'s {key} is {now['attributes'][key]} by default, and was {default}"
        for key, default in now["attributes"].items():
            if default == REQUIRED and key not in was["attributes"]:
                yield f"{name} now requires {key}"


def write(tree: Path) -> None:
    flags = ["--exclude-source-info", "--output", str(PROTOCOLS)]
    subprocess.run([_BUF, "build", *flags], cwd=tree, check=True)
    lines = (f"{json.dumps(name)}: {json.dumps(op)}" for name, op in sorted(served_ops().items()))
    OPS.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    write(ROOT)
