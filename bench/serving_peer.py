"""A Python grpcio server of one ONNX model on ONNX Runtime, for tritonclient's `infer`."""

import argparse
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
import numpy as np
import onnxruntime as ort
from tritonclient.grpc import service_pb2, service_pb2_grpc

WORKERS = 4  # More only contend for the GIL.


class Service(service_pb2_grpc.GRPCInferenceServiceServicer):  # type: ignore[misc]
    def __init__(self, model: str, threads: int, spins: bool) -> None:
        options = ort.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.intra_op.allow_spinning", str(int(spins)))
        self._session = ort.InferenceSession(model, options, ["CPUExecutionProvider"])

    def ModelInfer(self, request: Any, _context: object) -> object:  # noqa: ANN401
        inputs = {
            tensor.name: np.frombuffer(raw, np.float32).reshape(tensor.shape)
            for tensor, raw in zip(request.inputs, request.raw_input_contents, strict=True)
        }
        (y,) = self._session.run(["y"], inputs)
        return service_pb2.ModelInferResponse(
            outputs=[{"name": "y", "datatype": "FP32", "shape": y.shape}],
            raw_output_contents=[y.tobytes()],
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("port", type=int, help="on loopback")
    parser.add_argument("threads", type=int)
    parser.add_argument("idling", choices=["spin", "sleep"], help="of ONNX Runtime's threads")
    args = parser.parse_args()
    server = grpc.server(ThreadPoolExecutor(WORKERS))
    service = Service(args.model, args.threads, args.idling == "spin")
    service_pb2_grpc.add_GRPCInferenceServiceServicer_to_server(service, server)
    server.add_insecure_port(f"127.0.0.1:{args.port}")
    server.start()
    server.wait_for_termination()


if __name__ == "__main__":
    main()
