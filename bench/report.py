"""Results, and the table that shows them."""

from dataclasses import asdict, dataclass

from timing import Timing

HEADER = ["workload", "threads", "PyTorch", "ONNX Runtime", "opserve", "ratio", "bar"]


def format_ms(ms: float) -> str:
    return f"{ms:#.3g}" if ms < 99.95 else f"{ms:.0f}"


@dataclass
class Result:
    name: str
    threads: int
    bar: float | None
    timings: dict[str, Timing]  # By contestant: "opserve", "onnxruntime", "torch", "torch/VARIANT".
    skipped: dict[str, str]  # Why a contestant is missing.
    load_average: float

    def best_ms(self, *libraries: str) -> float | None:
        times = [t.min_ms for name, t in self.timings.items() if name.split("/")[0] in libraries]
        return min(times, default=None)

    def ratio(self) -> float | None:
        """opserve's speed over that of the faster peer."""
        peer, ours = self.best_ms("torch", "onnxruntime"), self.best_ms("opserve")
        return peer / ours if peer and ours else None

    def meets_bar(self) -> bool | None:
        ratio = self.ratio()
        return None if ratio is None or self.bar is None else ratio >= self.bar

    def to_json(self) -> dict[str, object]:
        return asdict(self) | {"ratio": self.ratio(), "meets_bar": self.meets_bar()}

    def cells(self) -> list[str]:
        times = [self.best_ms(library) for library in ("torch", "onnxruntime", "opserve")]
        ratio, met = self.ratio(), self.meets_bar()
        return [
            self.name,
            str(self.threads),
            *("-" if ms is None else format_ms(ms) for ms in times),
            "-" if ratio is None else f"{ratio:.2f}",
            "" if met is None else f"{self.bar:g}, {'met' if met else 'MISSED'}",
        ]


@dataclass
class Table:
    """Gives a line at a time, so that rows can show as they are measured."""

    name_width: int
    markdown: bool

    def header(self) -> str:
        rule = "\n| --- |" + " ---: |" * (len(HEADER) - 2) + " --- |"
        return self.line(HEADER) + (rule if self.markdown else "")

    def line(self, cells: list[str]) -> str:
        if self.markdown:
            return f"| {' | '.join(cells)} |"
        name, *numbers, bar = cells
        padded = [
            n.rjust(max(7, len(title))) for n, title in zip(numbers, HEADER[1:], strict=False)
        ]
        return "  ".join([name.ljust(self.name_width), *padded, bar]).rstrip()
