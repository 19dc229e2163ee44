"""Tables, as plain text or as Markdown."""

from dataclasses import dataclass


def format_number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:#.3g}" if abs(value) < 99.95 else f"{value:.0f}"


def verdict(bar: str, is_met: bool | None) -> str:
    return "" if is_met is None else f"{bar}, {'met' if is_met else 'MISSED'}"


@dataclass
class Table:
    """Gives a line at a time, so that rows can show as they are measured."""

    widths: dict[str, int]  # By title. The first column is set left, and the others right.
    markdown: bool

    def header(self) -> str:
        rule = "\n| --- |" + " ---: |" * (len(self.widths) - 1)
        return self.line(list(self.widths)) + (rule if self.markdown else "")

    def line(self, cells: list[str]) -> str:
        if self.markdown:
            return f"| {' | '.join(cells)} |"
        widths = [max(width, len(title)) for title, width in self.widths.items()]
        rest = map(str.rjust, cells[1:], widths[1:])
        return "  ".join([cells[0].ljust(widths[0]), *rest]).rstrip()
