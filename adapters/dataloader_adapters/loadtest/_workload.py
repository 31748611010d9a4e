"""What is asked for: seeded draws of integer items."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from random import Random
from typing import Any

from ._checks import check_count, check_number

Request = tuple[float, list[Any], bool]
"""Its time in a trace (else 0), its items, and whether it invalidates them."""


@dataclass(frozen=True, kw_only=True)
class Workload:
    """Requests for the integers from 1 to `population`, the same ones for the same `seed`.

    Item `k` is drawn in proportion to `1 / k ** zipf`, so `zipf=0` is uniform. `invalidations`
    is the share of requests that invalidate their items in place of loading them.
    """

    population: int = 1_000_000
    zipf: float = 1.0
    items_per_request: int = 1
    invalidations: float = 0.0
    seed: int = 0

    def __post_init__(self) -> None:
        check_count("population", self.population, most=10**12)
        check_number("zipf", self.zipf, zero=True, most=10)
        check_mix(self.items_per_request, self.invalidations)

    def _requests(self) -> Iterator[Request]:
        items = _zipf(self.population, self.zipf, Random(self.seed).random)
        invalidates = coin(self.invalidations, self.seed)
        while True:
            yield 0.0, list(islice(items, self.items_per_request)), invalidates()


def check_mix(items_per_request: int, invalidations: float) -> None:
    check_count("items_per_request", items_per_request, most=1_000_000)
    check_number("invalidations", invalidations, zero=True, most=1)


def coin(share: float, seed: int) -> Callable[[], bool]:
    # A generator of its own, so that changing the share leaves the items as they were.
    random = Random(f"invalidations {seed}").random
    return lambda: random() < share


def _zipf(population: int, exponent: float, random: Callable[[], float]) -> Iterator[int]:
    """Rejection-inversion (Hörmann and Derflinger): exact, and it needs no table of weights."""
    power = 1 - exponent
    area: Callable[[float], float] = math.log
    inverse: Callable[[float], float] = math.exp
    if power:
        area = lambda x: math.expm1(power * math.log(x)) / power  # noqa: E731
        inverse = lambda y: math.exp(math.log1p(power * y) / power)  # noqa: E731
    low = area(1.5) - 1
    span = area(population + 0.5) - low
    surely_within = 2 - inverse(area(2.5) - 2**-exponent)
    while True:
        y = low + random() * span
        x = inverse(y)
        k = int(x + 0.5)
        if 0 < k <= population and (k - x <= surely_within or y >= area(k + 0.5) - k**-exponent):
            yield k
