import subprocess
import sys

import pytest

PROGRAM = """
import sys, {}, {}

with opserve.Client(sys.argv[1]) as client, tritonclient.grpc.InferenceServerClient(sys.argv[1]):
    assert tritonclient.grpc.InferInput("x", [2], "FP32").shape() == [2]
    assert (client.tensor([1, 2]) * 3).numpy().tolist() == [3, 6]
"""


@pytest.mark.parametrize(
    "order", [("opserve", "tritonclient.grpc"), ("tritonclient.grpc", "opserve")]
)
def test_both_clients_work_in_one_process(opserve_address, order):
    subprocess.run([sys.executable, "-c", PROGRAM.format(*order), opserve_address], check=True)
