"""The README's chart: how many times cheaper than the better peer, on a logarithmic axis."""

import math
from collections.abc import Mapping
from html import escape

WIDTH, ROW_HEIGHT, TOP = 720, 24, 40
AXIS_LEFT, AXIS_RIGHT = 320, WIDTH - 44
# Mid-tones on no background, which read on a light page and on a dark one.
TEXT, AHEAD, BEHIND = "#747b85", "#2f81f7", "#d1620f"
TICKS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500)


def draw(caption: str, ratios: Mapping[str, float]) -> str:
    """An SVG with a bar for each ratio, growing from 1x."""
    least, most = min(1, *ratios.values()), max(2, *ratios.values())
    bottom = TOP + ROW_HEIGHT * len(ratios)

    def x(ratio: float) -> float:
        share = math.log(ratio / least) / math.log(most / least)
        return round(AXIS_LEFT + share * (AXIS_RIGHT - AXIS_LEFT), 1)

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" width="{WIDTH}" '
        f'viewBox="0 0 {WIDTH} {bottom + 28}" font-family="system-ui, sans-serif" '
        f'font-size="13" fill="{TEXT}">',
        f"<title>{escape(caption)}</title>",
        _text(WIDTH / 2, 20, caption, 'text-anchor="middle" font-weight="600"'),
    ]
    for tick in (tick for tick in TICKS if least <= tick <= most):
        opacity = 1 if tick == 1 else 0.2
        parts += [
            f'<path d="M{x(tick)} {TOP}V{bottom}" stroke="{TEXT}" opacity="{opacity}"/>',
            _text(x(tick), bottom + 18, f"{tick:g}x", 'text-anchor="middle"'),
        ]
    for row, (title, ratio) in enumerate(ratios.items()):
        y = TOP + ROW_HEIGHT * row
        colour = AHEAD if ratio >= 1 else BEHIND
        figure = f"{ratio:.{2 if ratio < 2 else 1 if ratio < 10 else 0}f}x"
        parts += [
            _text(AXIS_LEFT - 10, y + 16, title.replace("`", ""), 'text-anchor="end"'),
            f'<path d="M{x(1)} {y + 12}H{x(ratio)}" stroke="{colour}" stroke-width="14"/>',
            _text(x(max(1, ratio)) + 6, y + 16, figure, f'font-weight="600" fill="{colour}"'),
        ]
    return "\n".join([*parts, "</svg>\n"])


def _text(x: float, y: float, text: str, attributes: str) -> str:
    return f'<text x="{x:g}" y="{y:g}" {attributes}>{escape(text)}</text>'
