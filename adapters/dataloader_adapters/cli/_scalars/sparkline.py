"""A series' shape in one short line of text."""

import math
from collections.abc import Sequence
from itertools import pairwise

BLOCKS = "▁▂▃▄▅▆▇█"
ASCII_LEVELS = "_.-=+*#"
_NOT_FINITE = "!"


def sparkline(values: Sequence[float], width: int = 16, levels: str = BLOCKS) -> str:
    """Each character is the mean of its share of `values`, or `!` if one of them is not finite."""
    if not values:
        return ""
    width = min(width, len(values))
    edges = [len(values) * column // width for column in range(width + 1)]
    means = [_half_mean(values[start:end]) for start, end in pairwise(edges)]
    finite = [mean for mean in means if math.isfinite(mean)]
    low, high = min(finite, default=0), max(finite, default=0)
    # Rounding makes the means of a constant series differ in their last digits.
    span = math.inf if math.isclose(low, high, rel_tol=1e-12) else high - low
    return "".join(
        levels[round((mean - low) / span * (len(levels) - 1))]
        if math.isfinite(mean)
        else _NOT_FINITE
        for mean in means
    )


def _half_mean(values: Sequence[float]) -> float:
    # Only the shape matters, and halving keeps sums and differences from overflowing.
    return sum(value / (2 * len(values)) for value in values)
