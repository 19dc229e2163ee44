import asyncio

import numpy as np
import pytest
from kserve import (
    InferenceGRPCClient,
    InferenceRESTClient,
    InferInput,
    InferRequest,
    RESTConfig,
)
from numpy.testing import assert_array_equal

from tests.support.server import PATIENCE_SECONDS

# KServe has no BF16, and sends FP16 only as binary data.
DTYPES = {"BOOL": bool, "UINT8": np.uint8, "INT16": np.int16, "INT64": np.int64}
DTYPES |= {"UINT64": np.uint64, "FP16": np.float16, "FP32": np.float32, "FP64": np.float64}
CASES = [(d, binary) for d in DTYPES for binary in (False, True) if binary or d != "FP16"]


def case(datatype, binary):
    x = np.array([[0, 1, 2.5], [100, 0, 7]]).astype(DTYPES[datatype])
    tensor = InferInput("x", [2, 3], datatype)
    tensor.set_data_from_numpy(x, binary_data=binary)
    parameters = {"binary_data_output": True} if binary else None
    return InferRequest(f"transpose_{datatype}", [tensor], "7", parameters=parameters), x.T


def check(response, expected):
    assert response.id == "7"
    assert_array_equal(response.outputs[0].as_numpy(), expected, strict=True)


@pytest.mark.parametrize(("datatype", "binary"), CASES)
def test_grpc(server, datatype, binary):
    request, expected = case(datatype, binary)

    async def call():
        async with InferenceGRPCClient(server.grpc, timeout=PATIENCE_SECONDS) as client:
            assert await client.is_server_live()
            assert await client.is_server_ready()
            assert await client.is_model_ready(request.model_name)
            assert not await client.is_model_ready("broken")
            check(await client.infer(request), expected)

    asyncio.run(call())


@pytest.mark.parametrize(("datatype", "binary"), CASES)
def test_rest(server, datatype, binary):
    request, expected = case(datatype, binary)
    url, config = f"http://{server.http}", RESTConfig(protocol="v2", timeout=PATIENCE_SECONDS)

    async def call():
        async with InferenceRESTClient(config) as client:
            assert await client.is_server_live(url)
            assert await client.is_server_ready(url)
            assert await client.is_model_ready(url, request.model_name)
            assert not await client.is_model_ready(url, "broken")
            check(await client.infer(url, request, request.model_name), expected)

    asyncio.run(call())
