"""What opserve says about its ops that follow MindSpore."""

from __future__ import annotations

from dataclasses import dataclass

from common import Json


@dataclass(frozen=True)
class Op:
    """An entry of `opserve ops --json`."""

    name: str
    family: str
    dtypes: list[str]
    inputs: list[Json]
    attributes: dict[str, Json]


Catalogue = dict[str, Op]


def read_catalogue(listed: list[Json]) -> Catalogue:
    return {
        op["name"]: Op(
            op["name"],
            op["family"],
            op["dtypes"],
            op["typed_inputs"],
            {attribute["name"]: attribute for attribute in op["attributes"]},
        )
        for op in listed
        if "." not in op["name"]
    }
