"""The engine beside aiodataloader, Strawberry's DataLoader and async-lru, and how it scales."""

import argparse
from contextlib import ExitStack
from importlib.metadata import version
from itertools import groupby
from pathlib import Path

from benchmarks import chart
from benchmarks.contenders import OURS
from benchmarks.cores import Core, started
from benchmarks.harness import describe_machine, print_header, print_row
from benchmarks.rows import COMPARISONS, SCALINGS, Comparison, Scaling, nanoseconds

IS_COMPILED = {"compiled": [True], "python": [False], "both": [True, False]}
NOT_BUILT = "the compiled core is not built; install the project where there is a C compiler"


def compare(comparisons: list[Comparison], cores: list[Core], seconds: float) -> dict[str, float]:
    """Print the tables, and return the first core's ratios with the default options."""
    ratios = {}
    for peers, rows in groupby(comparisons, key=lambda row: row.peers):
        columns = [title for core in cores for title in (core.name, f"better peer / {core.name}")]
        print_header("work", *(peer.name for peer in peers), *columns)
        for row in rows:
            results = [core.measure(row, seconds) for core in cores]
            ours = [cell for each in results for cell in (row.show(each.cost), times(each.ratio))]
            print_row(row.title, *map(row.show, results[0].baselines), *ours)
            if row.ours is OURS:
                ratios[row.title] = results[0].ratio
    return ratios


def scale(scalings: list[Scaling], cores: list[Core], seconds: float) -> None:
    print_header("work", "small", "large", "large / small")
    for row in scalings:
        for core in cores:
            result = core.measure(row, seconds)
            costs = map(nanoseconds, (*result.baselines, result.cost))
            print_row(f"{row.title}, {core.name}", *costs, times(result.ratio))


def times(ratio: float) -> str:
    return f"{ratio:.2f}x"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.engine", description=__doc__)
    parser.add_argument("filter", nargs="?", default="", help="run the rows that contain this text")
    parser.add_argument(
        "--seconds", type=float, default=5, help="time for each row and core (default: 5)"
    )
    parser.add_argument("--core", choices=IS_COMPILED, default="both", help="(default: both)")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="draw the ratios too")
    arguments = parser.parse_args()

    comparisons = [row for row in COMPARISONS if arguments.filter in row.title]
    scalings = [row for row in SCALINGS if arguments.filter in row.title]
    if not comparisons and not scalings:
        parser.error(f"no row contains {arguments.filter!r}")
    if arguments.chart and not any(row.ours is OURS for row in comparisons):
        parser.error("the chart shows the rows with default options, and the filter leaves none")

    with ExitStack() as stack:
        asked = [stack.enter_context(started(compiled=c)) for c in IS_COMPILED[arguments.core]]
        cores = [core for core in asked if core is not None]
        if not cores:
            parser.error(NOT_BUILT)
        print(
            f"{describe_machine()}; aiodataloader {version('aiodataloader')}, "
            f"Strawberry {version('strawberry-graphql')}, async-lru {version('async-lru')}. "
            "Costs are medians, per item, and times are CPU time. "
            "Each core is compared with the peers in its own process."
        )
        if None in asked:
            print(f"Pure Python only: {NOT_BUILT}.")
        ratios = compare(comparisons, cores, arguments.seconds)
        if scalings:
            scale(scalings, cores, arguments.seconds)

    if arguments.chart:
        caption = f"Times cheaper than the better of aiodataloader and Strawberry ({cores[0].name})"
        arguments.chart.write_text(chart.draw(caption, ratios))


if __name__ == "__main__":
    main()
