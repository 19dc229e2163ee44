"""Draws the ratios as an SVG chart, in colours that read on a light page and on a dark one."""

import math
from html import escape

from report import Result, summarize_sweep, threads_text

INK = "#768390"
SERIES = ("#2f81f7", "#d9822b", "#2da44e", "#a371f7")  # By count of threads.
PANELS = ("over the best of PyTorch, ONNX Runtime", "over OpenVINO")
WIDTH, TOP, BAR, ROW_GAP = 760, 50, 9, 6
VALUE_WIDTH, TICK_WIDTH, CHARACTER_WIDTH = 56, 36, 6.6

# By label and then by count of threads, a ratio for each panel.
Ratios = dict[str, dict[int, tuple[float | None, float | None]]]


def ratios_of(results: list[Result]) -> Ratios:
    """The sweep shows as a geometric mean for each kind."""
    ratios: Ratios = {}
    for result in (r for r in results if not r.sweep_kind):
        pair = (result.ratio(), result.openvino_ratio())
        ratios.setdefault(result.name, {})[result.threads] = pair
    for kind in dict.fromkeys(r.sweep_kind for r in results if r.sweep_kind):
        for summary in summarize_sweep([r for r in results if r.sweep_kind == kind]):
            pair = (summary.geometric_mean, summary.openvino_geometric_mean)
            ratios.setdefault(f"sweep: {kind}", {})[summary.threads] = pair
    return ratios


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {attributes}>{escape(words)}</text>'


def rectangle(x: float, y: float, width: float, height: float, attributes: str = "") -> str:
    size = f'width="{width:.1f}" height="{height:.1f}"'
    return f'<rect x="{x:.1f}" y="{y:.1f}" {size} {attributes}/>'


def draw(results: list[Result], caption: str) -> str:
    """Bars start at 1 on a logarithmic scale, so a loss points left."""
    ratios = ratios_of(results)
    counts = sorted({result.threads for result in results})
    colours = {threads: f'fill="{SERIES[i % len(SERIES)]}"' for i, threads in enumerate(counts)}
    pitch = len(counts) * (BAR + 1) + ROW_GAP
    bottom = TOP + len(ratios) * pitch
    left = 16 + CHARACTER_WIDTH * max(map(len, ratios), default=0)

    def octaves(panel: int) -> tuple[float, float]:
        shown = [pair[panel] for row in ratios.values() for pair in row.values()]
        logs = [math.log2(ratio) for ratio in shown if ratio]
        return min([0, *logs]), max([1, *logs])

    panel_width = (WIDTH - left) / len(PANELS)
    parts = [text(0, 14, "opserve's speed", 'font-size="14" font-weight="600"')]
    for i, threads in enumerate(counts):
        x = WIDTH - 84.0 * (len(counts) - i)
        parts += [rectangle(x, 5, 10, 10, colours[threads])]
        parts += [text(x + 15, 14, threads_text(threads))]
    for i, label in enumerate(ratios):
        y = TOP + (i + 0.5) * pitch
        parts.append(text(left - 12, y + 4, label, 'text-anchor="end"'))
        if i % 2 == 0:
            parts.append(rectangle(0, y - pitch / 2, WIDTH, pitch, 'opacity="0.09"'))

    for panel, title in enumerate(PANELS):
        low, high = octaves(panel)
        scale = (panel_width - VALUE_WIDTH) / (high - low)
        origin = left + panel * panel_width - low * scale
        parts.append(text(left + panel * panel_width, TOP - 10, title, 'font-weight="600"'))
        for octave in range(math.ceil(low), math.floor(high) + 1):
            if octave % math.ceil(TICK_WIDTH / scale):
                continue
            x = origin + octave * scale
            parts.append(rectangle(x, TOP, 1, bottom - TOP, 'opacity="0.2"' if octave else ""))
            parts.append(text(x, bottom + 14, f"{2**octave:g}×", 'text-anchor="middle"'))
        for i, row in enumerate(ratios.values()):
            for threads, pair in row.items():
                y = TOP + i * pitch + ROW_GAP / 2 + counts.index(threads) * (BAR + 1)
                ratio = pair[panel]
                end = origin + math.log2(ratio or 1) * scale
                value = "not run" if ratio is None else f"{ratio:.{2 if ratio < 2 else 1}f}"
                parts += [
                    rectangle(min(origin, end), y, abs(end - origin), BAR, colours[threads]),
                    text(max(origin, end) + 4, y + BAR - 1, value, 'font-size="10"'),
                ]

    parts.append(text(0, bottom + 36, caption, 'font-size="11"'))
    size = f'width="{WIDTH}" height="{bottom + 42}" viewBox="0 0 {WIDTH} {bottom + 42}"'
    style = f'font-family="Helvetica, Arial, sans-serif" font-size="12" fill="{INK}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style} role="img">'
    return "\n".join([opening, "<title>opserve's speed over its peers</title>", *parts, "</svg>\n"])
