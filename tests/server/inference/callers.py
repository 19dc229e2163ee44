"""tritonclient's two transports behind one face, so that each test runs on both."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http
from prometheus_client.parser import text_string_to_metric_families
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from tests.support.server import PATIENCE_SECONDS, Server

T = TypeVar("T")

TRANSPORTS = ["grpc", "http"]
HTTP_STATUS = {
    "INVALID_ARGUMENT": 400,
    "PERMISSION_DENIED": 403,
    "NOT_FOUND": 404,
    "UNIMPLEMENTED": 501,
    "UNAVAILABLE": 503,
}


class Caller:
    def __init__(self, transport: str, server: Server, **options: object) -> None:
        self.is_grpc = transport == "grpc"
        self.module = getattr(tritonclient, transport)
        if not self.is_grpc:
            options["network_timeout"] = PATIENCE_SECONDS
        self.client = self.module.InferenceServerClient(getattr(server, transport), **options)

    def inputs(self, **arrays: np.ndarray) -> list[object]:
        inputs = []
        for name, array in arrays.items():
            tensor = self.module.InferInput(
                name, list(array.shape), np_to_triton_dtype(array.dtype)
            )
            inputs.append(tensor.set_data_from_numpy(array))
        return inputs

    def y(self, model: str, x: np.ndarray, **options: object) -> np.ndarray:
        return self.client.infer(model, self.inputs(x=x), **options).as_numpy("y")

    def get(self, what: str, *arguments: str) -> Any:  # noqa: ANN401
        """As JSON, where gRPC's 64-bit numbers are strings and its zeros are missing."""
        options = {"as_json": True} if self.is_grpc else {}
        return getattr(self.client, f"get_{what}")(*arguments, **options)

    def reasons(self) -> dict[str, str]:
        """By model, why it does not serve as its files say."""
        index = self.get("model_repository_index")
        models = index.get("models", []) if self.is_grpc else index
        return {model["name"]: model.get("reason", "") for model in models}

    def counts(self, model: str) -> tuple[int, int]:
        """The model's successful requests, and its executions."""
        (statistics,) = self.get("inference_statistics", model)["model_stats"]
        requests = statistics["inference_stats"]["success"].get("count", 0)
        return int(requests), int(statistics.get("execution_count", 0))

    @contextmanager
    def fails(self, code: str, text: str) -> Iterator[None]:
        with pytest.raises(InferenceServerException, match=text) as caught:
            yield
        expected = f"StatusCode.{code}" if self.is_grpc else str(HTTP_STATUS[code])
        assert caught.value.status() == expected


def together(*calls: Callable[[], T]) -> list[T]:
    with ThreadPoolExecutor(len(calls)) as pool:
        return [future.result() for future in [pool.submit(call) for call in calls]]


def metric(text: str, name: str, **labels: str) -> float | None:
    """The one sample, or None. The parser gives every counter the ending _total."""
    samples = [s for family in text_string_to_metric_families(text) for s in family.samples]
    found = [s.value for s in samples if s.name in (name, f"{name}_total") and s.labels == labels]
    assert len(found) <= 1
    return found[0] if found else None


def row(number: float, width: int = 4) -> np.ndarray:
    """Rows of different numbers have no value in common."""
    return (np.arange(width, dtype=np.float32) + number * 100)[None]
