"""Results of the rows, and how they read."""

from dataclasses import asdict, dataclass
from statistics import geometric_mean

from roofline import Roofline
from sweep import LEAST_BAR, MEAN_BAR
from table import Table, format_number, verdict
from timing import Timing, library_of

OPENVINO_BAR = 1
LIBRARIES = {
    "torch": "PyTorch",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "opserve": "opserve",
}


def format_ratio(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.2f}"


def reaches(ratio: float | None, bar: float) -> bool | None:
    return None if ratio is None else ratio >= bar


@dataclass
class Result:
    name: str
    threads: int
    bar: float
    timings: dict[str, Timing]  # By contestant: one of LIBRARIES, or "torch/VARIANT".
    skipped: dict[str, str]  # Why a contestant is missing.
    load_average: float
    sweep_kind: str | None = None
    roofline: Roofline | None = None

    def best_ms(self, *libraries: str) -> float | None:
        times = [t.min_ms for name, t in self.timings.items() if library_of(name) in libraries]
        return min(times, default=None)

    def speed_over(self, *libraries: str) -> float | None:
        peer, ours = self.best_ms(*libraries), self.best_ms("opserve")
        return peer / ours if peer and ours else None

    def ratio(self) -> float | None:
        return self.speed_over("torch", "onnxruntime")

    def openvino_ratio(self) -> float | None:
        return self.speed_over("openvino")

    def roofline_distance(self) -> float | None:
        """opserve's time over the roofline's."""
        ours = self.best_ms("opserve")
        return ours / self.roofline.ms if ours and self.roofline else None

    def to_json(self) -> dict[str, object]:
        return asdict(self) | {
            "ratio": self.ratio(),
            "meets_bar": reaches(self.ratio(), self.bar),
            "openvino_ratio": self.openvino_ratio(),
            "meets_openvino_bar": reaches(self.openvino_ratio(), OPENVINO_BAR),
            "roofline_distance": self.roofline_distance(),
        }

    def cells(self) -> list[str]:
        is_behind = reaches(self.openvino_ratio(), OPENVINO_BAR) is False
        bound = f" {self.roofline.bound}" if self.roofline else ""
        return [
            self.name,
            str(self.threads),
            *(format_number(self.best_ms(library)) for library in LIBRARIES),
            format_ratio(self.ratio()),
            verdict(f"{self.bar:g}", reaches(self.ratio(), self.bar)),
            format_ratio(self.openvino_ratio()) + (", MISSED" if is_behind else ""),
            format_ratio(self.roofline_distance()) + bound,
        ]


def results_table(name_width: int, markdown: bool) -> Table:
    widths = {"workload": name_width, "threads": 0, **dict.fromkeys(LIBRARIES.values(), 8)}
    return Table(widths | {"ratio": 6, "bar": 11, "over OpenVINO": 0, "over roofline": 0}, markdown)


@dataclass
class SweepSummary:
    threads: int
    shapes: int
    geometric_mean: float
    least_ratio: float
    least_name: str
    openvino_geometric_mean: float | None

    def to_json(self) -> dict[str, object]:
        return asdict(self) | {
            "meets_mean_bar": self.geometric_mean >= MEAN_BAR,
            "meets_least_bar": self.least_ratio >= LEAST_BAR,
        }

    def sentence(self) -> str:
        mean = verdict(f"bar {MEAN_BAR:g}", self.geometric_mean >= MEAN_BAR)
        least = verdict(f"bar {LEAST_BAR:g}", self.least_ratio >= LEAST_BAR)
        return (
            f"Sweep of {self.shapes} on {threads_text(self.threads)}:"
            f" geometric mean {self.geometric_mean:.2f} ({mean}),"
            f" least {self.least_ratio:.2f} ({least}) on {self.least_name.partition(':')[0]};"
            f" geometric mean over OpenVINO {format_ratio(self.openvino_geometric_mean)}."
        )


def threads_text(threads: int) -> str:
    return f"{threads} thread{'s' * (threads > 1)}"


def summarize_sweep(results: list[Result]) -> list[SweepSummary]:
    """One summary for each count of threads on which a shape of the sweep has a ratio."""
    summaries = []
    for threads in sorted({result.threads for result in results}):
        swept = [r for r in results if r.sweep_kind and r.threads == threads]
        ratios = {r.name: ratio for r in swept if (ratio := r.ratio())}
        over_openvino = [ratio for r in swept if (ratio := r.openvino_ratio())]
        if ratios:
            least = min(ratios, key=ratios.__getitem__)
            mean = geometric_mean(ratios.values())
            openvino = geometric_mean(over_openvino) if over_openvino else None
            summaries.append(
                SweepSummary(threads, len(ratios), mean, ratios[least], least, openvino)
            )
    return summaries


def roofline_sentences(results: list[Result]) -> list[str]:
    sentences = []
    for threads in sorted({result.threads for result in results}):
        if rooflines := [r.roofline for r in results if r.roofline and r.threads == threads]:
            peak, copies = max(r.peak_gflops for r in rooflines), [r.copy_gbps for r in rooflines]
            sentences.append(
                f"Roofline on {threads_text(threads)}: {peak:.0f} GFLOP/s, and copies at"
                f" {min(copies):.0f} to {max(copies):.0f} GB/s, by size."
            )
    return sentences
