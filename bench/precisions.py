# mypy: disable-error-code="import-not-found, import-untyped"
"""Trained models at each precision, beside ONNX Runtime and OpenVINO, with their errors."""

import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import hub
import numpy as np
import peers
import torch
from new_sizes import Decoder, Step, decode, peer_session
from opserve import OpserveError, Programs
from protocol import DELIVERY_DISCARD
from session import Arrays, Session, connect, encoded
from table import Table, format_number, verdict
from timing import Contestant, Timing, race
from trained import MODELS, Files, in_four_bits

MAX_ERROR = 0.05
STRICT_ERROR = 1e-4
DECODER, DECODED_TOKENS = "smollm2", 100
NAMES = [*MODELS, DECODER]


@dataclass
class Comparison:
    peers: list[str]  # The fastest of these counts.
    # The least geometric mean and the least ratio, with AVX-512's dot products and without.
    bars: tuple[float, float]
    bars_without: tuple[float, float] | None = None

    def bars_here(self) -> tuple[float, float] | None:
        return self.bars if torch.cpu._is_avx512_bf16_supported() else self.bars_without


COMPARISONS = {
    "strict": Comparison(["ONNX Runtime"], (1.5, 1.1), (1.3, 1.05)),
    "strict, again": Comparison(["OpenVINO in float32"], (1, 1), (1, 1)),
    "bf16": Comparison(["OpenVINO"], (1.2, 1)),
    "int8 file": Comparison(["ONNX Runtime on int8", "OpenVINO on int8"], (1.3, 1)),
    "tuned": Comparison(["ONNX Runtime", "OpenVINO in float32"], (3, 1.5), (1.7, 1.2)),
    "4 bits": Comparison(["ONNX Runtime on 4 bits"], (1.3, 1.3), (1.3, 1.3)),
}


@dataclass
class Row:
    """An error is the worst relative L2 distance from ONNX Runtime's float32 on unseen samples."""

    model: str
    threads: int
    precision: str
    ms: float
    error: float
    peer: str
    peer_ms: float
    peer_error: float

    @property
    def ratio(self) -> float:
        return self.peer_ms / self.ms

    def to_json(self) -> dict[str, object]:
        return asdict(self) | {"ratio": self.ratio}

    def cells(self) -> list[str]:
        return [
            self.model,
            str(self.threads),
            self.precision,
            format_number(self.ms),
            f"{self.error:.2g}",
            self.peer,
            format_number(self.peer_ms),
            f"{self.peer_error:.2g}",
            f"{self.ratio:.2f}",
        ]


@dataclass
class Entrant:
    run: Callable[[Arrays], np.ndarray]
    timed: Callable[[Arrays], Contestant]


def error_of(got: np.ndarray, want: np.ndarray) -> float:
    return float(np.linalg.norm(got - want) / np.linalg.norm(want))


def peer_entrant(run: Callable[[Arrays], np.ndarray]) -> Entrant:
    return Entrant(run, lambda inputs: peers.contestant(partial(run, inputs), "cpu"))


def on_onnxruntime(file: Path, threads: int) -> Entrant:
    session = peer_session(file, threads)
    return peer_entrant(lambda inputs: session.run(None, inputs)[0])


def on_openvino(file: Path, threads: int, *, in_float32: bool = False) -> Entrant:
    request = peers.openvino_request(file, threads, in_float32=in_float32)
    return peer_entrant(lambda inputs: request.infer(dict(inputs), True, True)[0])


def on_opserve(session: Session, network_id: int, precision: str = "strict") -> Entrant:
    def turn(inputs: Arrays, seconds: float) -> Timing:
        request = {
            "network_id": network_id,
            "inputs": encoded(inputs),
            "delivery": DELIVERY_DISCARD,
        }
        deadline = time.perf_counter() + seconds
        times: list[float] = []
        while not times or time.perf_counter() < deadline:
            reply = session.call("RunNetwork", **request, options={"precision": precision})
            times.append(reply.stats.compute_ms)
        return Timing.of(times)

    run = partial(session.run, network_id, precision=precision)
    return Entrant(run, lambda inputs: partial(turn, inputs))


def entrants_of(name: str, files: Files, session: Session, threads: int) -> dict[str, Entrant]:
    floats = session.load_onnx(files.floats)
    entrants = {
        "ONNX Runtime": on_onnxruntime(files.floats, threads),
        "OpenVINO in float32": on_openvino(files.floats, threads, in_float32=True),
        "OpenVINO": on_openvino(files.floats, threads),
        "ONNX Runtime on int8": on_onnxruntime(files.quantized, threads),
        "strict": on_opserve(session, floats),
        "bf16": on_opserve(session, floats, "bf16"),
        "int8 file": on_opserve(session, session.load_onnx(files.quantized)),
    }
    if MODELS[name].openvino_takes_int8:
        entrants["OpenVINO on int8"] = on_openvino(files.quantized, threads)
    if MODELS[name].is_trained:
        begin = time.perf_counter()
        tuning = session.tune(floats, [*files.tuning_samples()], MAX_ERROR)
        print(f"{name}: tuned in {time.perf_counter() - begin:.0f} s", file=sys.stderr)
        entrants["tuned"] = on_opserve(session, tuning.network_id)
    return entrants


def measure_model(
    name: str, files: Files, session: Session, threads: int, seconds: float
) -> Iterator[Row]:
    entrants, samples = entrants_of(name, files, session, threads), files.unseen_samples()
    wanted = [entrants["ONNX Runtime"].run(sample) for sample in samples]
    errors = {
        label: max(
            error_of(entrant.run(sample), want)
            for sample, want in zip(samples, wanted, strict=True)
        )
        for label, entrant in entrants.items()
    }
    if not errors["strict"] <= STRICT_ERROR:
        raise OpserveError(f"{name}: off ONNX Runtime's by {errors['strict']:.1e}")
    contestants = {label: entrant.timed(samples[0]) for label, entrant in entrants.items()}
    ms = {label: timing.min_ms for label, timing in race(contestants, seconds, threads).items()}
    for precision, comparison in COMPARISONS.items():
        if (ours := precision.partition(",")[0]) in ms:
            peer = min(ms.keys() & comparison.peers, key=ms.__getitem__)
            yield Row(
                name, threads, precision, ms[ours], errors[ours], peer, ms[peer], errors[peer]
            )


def measure_decoding(folder: Path, session: Session, threads: int) -> Iterator[Row]:
    """Each step's whole time, along the tokens that the float32 model chooses."""
    decoder = Decoder(folder)
    floats = decoder.on_peer(peer_session(decoder.model, threads))
    want = decode(floats, decoder.prompt, DECODED_TOKENS)
    del floats  # Its threads would spin.

    def figures(step: Step) -> tuple[float, float]:
        got = decode(step, decoder.prompt, DECODED_TOKENS, want.tokens)
        return got.token_ms, error_of(got.logits, want.logits)

    for level in 0, 4:
        file = in_four_bits(decoder.model, level)
        network_id, ours, theirs = session.load_onnx(file), [], []
        for _ in range(3):
            theirs.append(figures(decoder.on_peer(peer_session(file, threads))))
            ours.append(figures(decoder.on_opserve(session, network_id)))
        name, peer = f"{DECODER}, {level}", "ONNX Runtime on 4 bits"
        yield Row(name, threads, "4 bits", *min(ours), peer, *min(theirs))


def measure(
    programs: Programs, names: list[str], counts: list[int], seconds: float, cache: Path
) -> Iterator[Row]:
    for name in names:
        if name == DECODER:
            rows_of = partial(measure_decoding, hub.smollm2(cache))
        else:
            rows_of = partial(measure_model, name, Files(name, cache), seconds=seconds)
        for threads in counts:
            with programs.serve("cpu", threads) as server, connect(server) as session:
                yield from rows_of(session, threads)


def summaries(rows: list[Row]) -> Iterator[str]:
    for precision, comparison in COMPARISONS.items():
        for threads in sorted({row.threads for row in rows}):
            ratios = {
                r.model: r.ratio for r in rows if (r.precision, r.threads) == (precision, threads)
            }
            if not ratios:
                continue
            least = min(ratios, key=ratios.__getitem__)
            figures = geometric_mean(ratios.values()), ratios[least]
            bars = comparison.bars_here()
            notes = (
                [f" ({verdict(f'bar {b:g}', x >= b)})" for x, b in zip(figures, bars, strict=True)]
                if bars
                else ["", ""]
            )
            yield (
                f"{precision}, threads {threads}: geometric mean {figures[0]:.2f}{notes[0]},"
                f" least {figures[1]:.2f}{notes[1]} on {least}."
            )


def print_rows(rows: Iterator[Row], markdown: bool) -> None:
    widths = {"model": 12, "threads": 0, "precision": 13, "ms": 6, "error": 7, "peer": 22}
    table = Table(widths | {"its ms": 6, "its error": 0, "ratio": 0}, markdown)
    print(table.header())
    printed = []
    for row in rows:
        printed.append(row)
        print(table.line(row.cells()), flush=True)
    print("", *summaries(printed), sep="\n")
