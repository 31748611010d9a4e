"""Which settings are better than which, and which differ only by chance.

The measures are taken in order. Each one drops the settings that are clearly worse than its
leader, and those that are left at the end tie for a place.
"""

from collections.abc import Callable
from dataclasses import dataclass

from ..._text import duration, rate
from .outcomes import Run, Setting, share

_TIMER_ERROR = 0.001
_BOUND = "max_batch_size"


@dataclass(frozen=True)
class Measure:
    name: str
    of: Callable[[Run], float]
    """Less is better."""
    show: Callable[[float], str]
    # The runs of one setting can agree by luck, so a difference below these never counts.
    least_gap: float = 0
    least_share: float = 0.1
    overall: Callable[[Setting], float] | None = None
    """The setting's figure, where the table does not show that of its median run."""

    def values(self, setting: Setting) -> list[float]:
        return [self.of(run) for run in setting.runs]

    def typical(self, setting: Setting) -> float:
        return self.overall(setting) if self.overall else self.of(setting.typical)

    def close_to(self, leader: Setting, settings: list[Setting]) -> list[Setting]:
        close = [in_effect(each) for each in settings if not self._separates(leader, each)]
        return [each for each in settings if in_effect(each) in close]

    def _separates(self, better: Setting, worse: Setting) -> bool:
        """Whether every run of one beat every run of the other, by more than chance would."""
        ours, theirs = self.values(better), self.values(worse)
        spread = min(max(ours) - min(ours), max(theirs) - min(theirs))
        margin = max(spread, abs(max(ours)) * self.least_share, self.least_gap)
        return min(theirs) - max(ours) > margin


@dataclass(frozen=True)
class Requirement:
    """A measure with two values, which leaves no room for chance."""

    typical: Callable[[Setting], bool]
    """Whether the setting falls short."""
    shortfall: str

    def close_to(self, leader: Setting, settings: list[Setting]) -> list[Setting]:
        return [each for each in settings if self.typical(each) == self.typical(leader)]


CALLS = Measure("calls", lambda run: run.report.calls or 0, "{:,}".format, 1, least_share=0.25)
_OF_A_SEARCH: list[Measure | Requirement] = [
    Requirement(lambda setting: setting.typical.interrupted, "was cut short"),
    Requirement(lambda setting: setting.mostly_failed, "failed most requests"),
    Requirement(lambda setting: bool(setting.breaches), "did not hold the thresholds"),
    Measure("highest rate", lambda run: -run.max_rate, lambda value: rate(-value)),
]
# Searches end at different rates, so these figures of theirs are not of the same load.
_OF_A_STEADY_LOAD = [
    *_OF_A_SEARCH,
    Measure(
        "error rate",
        lambda run: run.report.error_rate,
        share,
        least_gap=0.001,
        overall=lambda setting: setting.error_rate,
    ),
    Measure("p99", lambda run: run.report.latency.p99, duration, _TIMER_ERROR),
    Measure("p50", lambda run: run.report.latency.p50, duration, _TIMER_ERROR),
    CALLS,
]


@dataclass(frozen=True)
class Place:
    rank: int
    settings: list[Setting]
    """More than one are a tie. They are in the order in which they were given."""
    rival: Setting | None
    """The nearest of those that it beat, which it did by `measure`."""
    measure: Measure | Requirement | None


def rank(settings: list[Setting]) -> list[Place]:
    places: list[Place] = []
    left = settings
    while left:
        places.append(_first_place(left, len(settings) - len(left) + 1))
        left = [setting for setting in left if setting not in places[-1].settings]
    return places


def _first_place(settings: list[Setting], number: int) -> Place:
    rival = decisive = None
    for measure in _OF_A_SEARCH if settings[0].typical.capacity else _OF_A_STEADY_LOAD:
        leader = min(settings, key=measure.typical)
        close = measure.close_to(leader, settings)
        if beaten := [each for each in settings if each not in close]:
            rival, decisive, settings = min(beaten, key=measure.typical), measure, close
    return Place(number, settings, rival, decisive)


def in_effect(setting: Setting) -> dict[str, object]:
    """The keywords, less a bound that no batch reached: settings that agree in these ran alike."""
    bound, largest = setting.keywords.get(_BOUND), setting.largest_batch
    is_idle = isinstance(bound, int) and largest is not None and largest < bound
    return {
        name: value for name, value in setting.keywords.items() if name != _BOUND or not is_idle
    }
