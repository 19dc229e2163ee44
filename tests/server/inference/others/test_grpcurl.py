"""grpcurl knows the service only through reflection."""

import base64
import json
import struct
import subprocess
import sys

from tests.support.server import PATIENCE_SECONDS

SERVICE = "inference.GRPCInferenceService"
X = {"name": "x", "datatype": "FP32", "shape": [1, 2], "contents": {"fp32_contents": [1, 2.5]}}


def grpcurl(server, target, request=None):
    data = [] if request is None else ["-d", json.dumps(request)]
    command = [f"{sys.prefix}/bin/grpcurl", "-plaintext", *data, server.grpc, target]
    return subprocess.check_output(command, text=True, timeout=PATIENCE_SECONDS)


def test_it_lists_the_services(server):
    assert {SERVICE, "opserve.v1.OpService"} <= set(grpcurl(server, "list").split())
    assert "rpc ModelStreamInfer" in grpcurl(server, "describe")  # It describes them all.


def test_it_infers(server):
    request = {"model_name": "versions", "inputs": [X]}
    unary = json.loads(grpcurl(server, f"{SERVICE}/ModelInfer", request))
    streamed = json.loads(grpcurl(server, f"{SERVICE}/ModelStreamInfer", request))
    for reply in (unary, streamed["infer_response"]):
        assert struct.unpack("<2f", base64.b64decode(reply["raw_output_contents"][0])) == (3, 4.5)


def test_it_checks_health(server):
    reply = grpcurl(server, "grpc.health.v1.Health/Check", {"service": SERVICE})
    assert json.loads(reply) == {"status": "SERVING"}
