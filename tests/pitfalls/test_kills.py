"""`kill -9` while models are being saved."""

import itertools
import random
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import opserve
import pytest
from opserve import Init, ops

from tests.support.server import PATIENCE_SECONDS

KILLS = 50
WIDTH = 1 << 18  # A megabyte, so that writing takes a while.


class Saver:
    """Saves y = x + n for n = 1, 2 and so on: as versions of one model, and as new models."""

    def __init__(self):
        self.numbers = itertools.count(1)
        self.acknowledged = {}
        self.attempted = {}
        self.began = self.seconds = None

    def save_next(self, client):
        number = next(self.numbers)
        name = "versioned" if number % 2 else f"new{number}"
        weight = client.tensor(Init("constant", [WIDTH], value=number))
        network = client.trace(lambda x: x + weight, np.zeros(1, np.float32))
        self.attempted.setdefault(name, set()).add(number)
        self.began = time.monotonic()
        self.acknowledged[name, network.save(name)] = number
        self.seconds, self.began = time.monotonic() - self.began, None

    def save_until_the_server_dies(self, client):
        with pytest.raises(opserve.UnavailableError):
            for _ in range(1000):
                self.save_next(client)


def spin_until(condition, saving):
    """A pause would miss the moment."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline and not saving.done(), saving.result(0)
        time.sleep(0.0001)


def number_in(client, name, version):
    y = client.open_model(name, version)(np.zeros(1, np.float32))
    (number,) = {ops.ReduceMin(y).item(), ops.ReduceMax(y).item()}
    return number


def test_fifty_kills_in_the_middle_of_saving_lose_no_acknowledged_model(start, tmp_path):
    repository, chance, saver = tmp_path / "models", random.Random(0), Saver()
    repository.mkdir()
    flags = [f"--model-repository={repository}", "--model-control-mode=explicit"]
    staging = [repository / ".saving", repository / "versioned/.saving"]

    def staged():
        """When each was made, which tells a crash's leftovers from a running save's."""
        times = set()
        for folder in staging:
            try:
                times.add(folder.stat().st_mtime_ns)
            except FileNotFoundError:
                continue
        return times

    cut_saves = cut_writes = 0
    for _ in range(10 * KILLS):
        if cut_saves >= KILLS and cut_writes >= KILLS / 5:
            break
        server = start(*flags)
        with opserve.Client(server.grpc) as client, ThreadPoolExecutor(1) as pool:
            for _ in range(chance.randint(1, 2)):
                saver.save_next(client)
            old = staged()
            saving = pool.submit(saver.save_until_the_server_dies, client)
            try:
                # Half of the kills fall anywhere in a save, and half once it has begun to write.
                if chance.random() < 0.5:
                    spin_until(lambda: saver.began, saving)
                    time.sleep(chance.uniform(0, saver.seconds))
                else:
                    spin_until(lambda old=old: staged() - old, saving)
                    time.sleep(chance.uniform(0, 0.001))
            finally:
                server.kill()
            saving.result()
        cut_saves += saver.began is not None
        cut_writes += bool(staged() - old)
        saver.began = None
        assert set(repository.rglob(".*")) <= set(staging)
    print(f"{cut_saves} kills cut a save short, {cut_writes} of them while it wrote")
    assert cut_saves >= KILLS and cut_writes >= KILLS / 5

    (repository / "versioned/config.pbtxt").write_text("version_policy { all {} }")
    with opserve.Client(start(*flags, "--load-model=*", "--exit-on-error=true").grpc) as client:
        saver.save_next(client)
        saver.save_next(client)
        versions = [(path.parent.name, int(path.name)) for path in repository.glob("*/*/")]
        found = {version: number_in(client, *version) for version in versions}
    assert saver.acknowledged.items() <= found.items()
    # One that was not acknowledged may be there too, but only whole.
    assert all(number in saver.attempted[name] for (name, _), number in found.items())
    files = {path.name for path in repository.rglob("*") if path.is_file()}
    assert files == {"model.opserve", "config.pbtxt"} and not staged()
