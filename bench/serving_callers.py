"""Calls a model through tritonclient over gRPC, checks every reply, and prints the rate as JSON.

It is a process of its own, so that it shares nothing with PyTorch.
"""

import argparse
import asyncio
import json
import sys
import time
from statistics import median

import numpy as np
from tritonclient.grpc import aio

WARM_UP_SHARE = 0.3


async def call_until(
    client: aio.InferenceServerClient, model: str, x: np.ndarray, end: float
) -> list[tuple[float, np.ndarray]]:
    """The seconds and the result of each call."""
    inputs = [aio.InferInput("x0", x.shape, "FP32").set_data_from_numpy(x)]
    trips: list[tuple[float, np.ndarray]] = []
    while (start := time.perf_counter()) < end or not trips:
        y = (await client.infer(model, inputs)).as_numpy("y")
        trips.append((time.perf_counter() - start, y))
    return trips


async def measure(args: argparse.Namespace) -> dict[str, float]:
    cases = np.load(args.cases)
    rows = cases["x"][: args.callers, None]
    async with aio.InferenceServerClient(args.address) as client:
        for seconds in (WARM_UP_SHARE * args.seconds, args.seconds):
            start = time.perf_counter()
            calls = [call_until(client, args.model, x, start + seconds) for x in rows]
            callers = await asyncio.gather(*calls)
            elapsed = time.perf_counter() - start
    for trips, want in zip(callers, cases["y"], strict=False):
        if not np.allclose([y for _, y in trips], want, rtol=0, atol=cases["tolerance"]):
            sys.exit(f"{args.model} on {args.address} gave a wrong result")
    times = [seconds for trips in callers for seconds, _ in trips]
    return {"per_second": len(times) / elapsed, "median_ms": median(times) * 1e3}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("address")
    parser.add_argument("model")
    parser.add_argument("cases", help="an .npz file: tolerance, and a row of x and y per caller")
    parser.add_argument("callers", type=int)
    parser.add_argument("seconds", type=float)
    print(json.dumps(asyncio.run(measure(parser.parse_args()))))
