"""usage: time_eager_ops.py ADDRESS OPS CHAINS

Prints the milliseconds that each chain of eager ops takes. `./dev bench --wire` runs it.
"""

import json
import sys
import time

import opserve


def chain_ms(x: opserve.Tensor, length: int) -> float:
    start = time.perf_counter()
    y = x
    for _ in range(length // 2):
        y = opserve.ops.Add(y, x) + 1
    values = y.numpy().tolist()
    ms = (time.perf_counter() - start) * 1e3
    if values != [i + (i + 1) * (length // 2) for i in range(4)]:
        sys.exit(f"the chain gave {values}")
    return ms


def main(address: str, length: str, chains: str) -> None:
    with opserve.Client(address) as client:
        x = client.tensor([0, 1, 2, 3], "float32")
        chain_ms(x, int(length))  # Its signatures are known from now on.
        print(json.dumps([chain_ms(x, int(length)) for _ in range(int(chains))]))


if __name__ == "__main__":
    main(*sys.argv[1:])
