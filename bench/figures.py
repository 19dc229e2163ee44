"""Figures with units and bars of their own, as --wire and --cost give them."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass

from table import Table, format_number, verdict


@dataclass
class Figure:
    """The bar applies to the ratio, or to the value where there is no ratio."""

    name: str
    threads: int
    value: float | None
    peer: float | None = None
    ratio: float | None = None
    at_least: float | None = None
    at_most: float | None = None
    skipped: str | None = None  # Why there is no value.

    def meets_bar(self) -> bool | None:
        judged = self.value if self.ratio is None else self.ratio
        if judged is not None and self.at_least is not None:
            return judged >= self.at_least
        if judged is not None and self.at_most is not None:
            return judged <= self.at_most
        return None

    def to_json(self) -> dict[str, object]:
        return asdict(self) | {"meets_bar": self.meets_bar()}

    def cells(self) -> list[str]:
        bar = f"at least {self.at_least}" if self.at_least else f"at most {self.at_most}"
        return [
            self.name,
            str(self.threads),
            *map(format_number, (self.peer, self.value, self.ratio)),
            f"skipped: {self.skipped}" if self.skipped else verdict(bar, self.meets_bar()),
        ]


def print_figures(figures: Iterable[Figure], markdown: bool) -> None:
    widths = {"figure": 58, "threads": 0, "peer": 7, "opserve": 7, "ratio": 6, "bar": 20}
    table = Table(widths, markdown)
    print(table.header())
    for figure in figures:
        print(table.line(figure.cells()), flush=True)
