"""What opserve says about its ops that follow MindSpore."""

from __future__ import annotations

from dataclasses import dataclass

from common import Json


@dataclass(frozen=True)
class Op:
    """An entry of `opserve ops --json`."""

    name: str
    dtypes: list[str]
    inputs: list[Json]
    attributes: dict[str, Json]
    outputs: list[Json]
    call: list[str]  # The positional arguments of MindSpore's call, by our names.


Catalogue = dict[str, Op]


def read_catalogue(listed: list[Json]) -> Catalogue:
    """Leaves out ONNX's ops, and those that transform another op."""
    return {
        op["name"]: Op(
            op["name"],
            [dtype for dtype in op["dtypes"] if not dtype.startswith("complex")],
            op["typed_inputs"],
            {attribute["name"]: attribute for attribute in op["attributes"]},
            op["outputs"],
            op["call"],
        )
        for op in listed
        if "." not in op["name"] and all(each["kind"] != "op" for each in op["attributes"])
    }
