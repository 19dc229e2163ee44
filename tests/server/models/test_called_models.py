"""A served model inside a traced function."""

import numpy as np
import opserve
import pytest
from numpy.testing import assert_array_equal
from opserve import ops

from tests.support.models import add_model, model_bytes, node
from tests.support.pipelines import chain

WEIGHT = np.arange(256 * 128, dtype=np.float32).reshape(256, 128) % 5
X = np.arange(3 * 256, dtype=np.float32).reshape(3, 256) % 3


def test_it_shares_the_weights_outlives_the_model_and_can_be_saved(serve_model, repository):
    add_model(repository, "e", chain("m"))
    shapes = {"x": ["n", 256]}, {"y": ["n", 128]}
    server = serve_model(None, model_bytes([node("MatMul", "xw", "y")], *shapes, w=WEIGHT))
    with opserve.Client(server.grpc) as client:
        with pytest.raises(opserve.UnimplementedError, match="is an ensemble"):
            client.open_model("e")
        model = client.open_model("m")
        model(X).numpy()
        packed = client.info().counters["weights_packed"]
        network = client.trace(lambda x: ops.ReduceMax(model(x + 1), axis=0), X)
        assert_array_equal(network(X), ((X + 1) @ WEIGHT).max(0))
        assert client.info().counters["weights_packed"] == packed

        model = None
        assert server.rest("/v2/repository/models/m/unload", {}).status == 200
        network.save("pooled")
        for each in (network, client.open_model("pooled")):
            assert_array_equal(each(-X), ((1 - X) @ WEIGHT).max(0))
