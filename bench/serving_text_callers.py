"""Sends sentences of random lengths through tritonclient, checks every reply, and prints JSON.

It is a process of its own, so that it shares nothing with PyTorch.
"""

import argparse
import asyncio
import json
import pickle
import random
import sys
import time
from pathlib import Path

import numpy as np
from tritonclient.grpc import aio

WARM_UP_SHARE = 0.3


async def measure(args: argparse.Namespace) -> dict[str, float]:
    cases, tolerance = pickle.loads(args.cases.read_bytes())
    requests = [
        [
            aio.InferInput(name, x.shape, "INT64").set_data_from_numpy(x)
            for name, x in inputs.items()
        ]
        for inputs, _ in cases
    ]
    draws, replies = random.Random(0), []
    async with aio.InferenceServerClient(args.address) as client:

        async def call_until(end: float) -> None:
            while time.perf_counter() < end:
                case = draws.randrange(len(cases))
                replies.append((case, await client.infer(args.model, requests[case])))

        async def executions() -> int:
            statistics = await client.get_inference_statistics(args.model)
            return int(statistics.model_stats[0].execution_count)

        for seconds in (WARM_UP_SHARE * args.seconds, args.seconds):
            replies.clear()
            before, start = await executions(), time.perf_counter()
            await asyncio.gather(*(call_until(start + seconds) for _ in range(args.callers)))
            elapsed = time.perf_counter() - start
        batches = await executions() - before
    for case, reply in replies:
        got, want = reply.as_numpy("last_hidden_state"), cases[case][1]
        if (
            got.shape != want.shape
            or not np.abs(got - want).max() <= tolerance * np.abs(want).max()
        ):
            sys.exit(f"{args.model} gave a wrong result for the length {want.shape[1]}")
    return {"per_second": len(replies) / elapsed, "rows": len(replies) / batches}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("address")
    parser.add_argument("model")
    parser.add_argument(
        "cases", type=Path, help="a pickle: inputs with their results, and tolerance"
    )
    parser.add_argument("callers", type=int)
    parser.add_argument("seconds", type=float)
    print(json.dumps(asyncio.run(measure(parser.parse_args()))))
