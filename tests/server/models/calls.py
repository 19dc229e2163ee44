"""REST calls on the model "m"."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tests.support.server import Server


def request(**inputs: ArrayLike) -> dict[str, Any]:
    return {
        "inputs": [
            {"name": name, "datatype": "FP32", "shape": np.shape(x), "data": np.ravel(x).tolist()}
            for name, x in inputs.items()
        ]
    }


def infer(server: Server, **inputs: ArrayLike) -> dict[str, Any]:
    """The outputs as nested lists, in the reply's order."""
    reply = server.rest("/v2/models/m/infer", request(**inputs))
    assert reply.status == 200, reply.body
    return {y["name"]: np.reshape(y["data"], y["shape"]).tolist() for y in reply.json()["outputs"]}


def failure(server: Server) -> str:
    """Why the model did not load."""
    (model,) = server.rest("/v2/repository/index", {}).json()
    assert model["state"] == "UNAVAILABLE"
    return str(model["reason"])


def parameters(**values: str) -> str:
    """As config.pbtxt spells them."""
    return "".join(
        f'parameters {{ key: "{key}" value {{ string_value: "{value}" }} }}\n'
        for key, value in values.items()
    )
