"""Soak the loader: alone, as four processes on a Redis with outages or failovers, and overloaded.

Run with `make soak` or `python -m benchmarks.soak`. It starts its own source and `redis-server`,
on loopback, and exits with 1 if any check fails.
"""

import argparse
import sys
from collections import Counter

from benchmarks.harness import describe_machine
from benchmarks.soak import scenarios
from benchmarks.soak.findings import MEMORY_NEEDS_SECONDS, Findings

SHORTEST_RUN = 10
SCENARIOS = {  # with their shares of the time, and the least that they need
    "alone": (scenarios.alone, 0.3, 3.5),
    "redis": (scenarios.on_redis, 0.35, 5),
    "failover": (scenarios.with_failovers, 0.2, 10),
    "overload": (scenarios.overloaded, 0.15, 1.5),
}


def report(results: list[Findings]) -> None:
    counts = sum((findings.counts for findings in results), Counter[str]())
    for event, count in sorted(counts.items()):
        print(f"  {count:>12,} {event}")
    memories = [findings.memory for findings in results if findings.memory]
    for halfway, end in memories:
        growth = end / halfway - 1
        print(f"  memory: {halfway / 1e6:.1f} MB halfway, {end / 1e6:.1f} MB last ({growth:+.1%})")
    if not memories:
        print(f"  memory: not judged, which needs {MEMORY_NEEDS_SECONDS} s of this scenario's load")
    for findings in results:
        for kind, count in findings.failures.items():
            print(f"  FAILED: {kind} ({count:,}): {findings.examples[kind]}")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--seconds", type=float, default=600, help="of load, in all (600)")
    parser.add_argument("--only", choices=SCENARIOS, help="give one scenario all the time")
    parser.add_argument("--seed", type=int, default=0, help="for the clients' choices (0)")
    arguments = parser.parse_args()
    if not SHORTEST_RUN <= arguments.seconds < float("inf"):
        parser.error(f"--seconds must be at least {SHORTEST_RUN}, for every kind of fault to occur")

    print(describe_machine())
    failed = False
    for name, (scenario, share, least) in SCENARIOS.items():
        if arguments.only in (None, name):
            seconds = max(least, arguments.seconds * (1 if arguments.only else share))
            print(f"\n{name}, {seconds:g} s", flush=True)
            results = scenario(seconds, arguments.seed)
            report(results)
            failed |= any(findings.failures for findings in results)
    print("\nFAILED" if failed else "\npassed")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
