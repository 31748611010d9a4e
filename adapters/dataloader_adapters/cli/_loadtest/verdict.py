"""What a load test found, in words. Users' text in them is already printable."""

import math
from dataclasses import dataclass

from ..._text import counted, duration, printable, rate, some
from ...loadtest import Report, Thresholds
from ...loadtest._search import for_search
from .outcomes import Setting, share
from .ranking import CALLS, Measure, Place, Requirement, in_effect

_MOSTLY = 0.5
_NOTABLE_ERROR_RATE = 0.01
_NEARLY_ALL = 0.95


@dataclass(frozen=True)
class Verdict:
    headline: str
    reason: str
    best: list[Setting]
    """More than one are a tie. It is empty if no setting can be recommended."""


def judge(places: list[Place], thresholds: Thresholds) -> Verdict:
    settings = [setting for place in places for setting in place.settings]
    first = places[0].settings[0]
    goal = _describe_thresholds(first, thresholds)
    if first.mostly_failed:
        return Verdict("Most requests failed.", _describe_failure(first), [])
    if first.breaches:
        closest = f"With {first.label}" if first.label else "Measured"
        subject = "No setting held" if len(settings) > 1 else "The loader did not hold"
        return Verdict(f"{subject} {goal}.", f"{closest}: {'; '.join(first.breaches)}.", [])
    held = f" The limit was {goal}." if goal and not first.typical.capacity else ""
    if len(settings) == 1:
        headline, reason = _describe_alone(first, thresholds)
        return Verdict(headline, (reason + held).strip(), settings)
    headline, reason = _compare(places[0], len(settings))
    reason += held
    if first.typical.capacity:
        if not isinstance(places[0].measure, Measure):  # or the reason has the rate already
            least = min(setting.typical.max_rate for setting in places[0].settings)
            reason += f" First place held at least {rate(least)}."
        reason += f" A rate had to hold {goal}."
    worst = max(places[0].settings, key=lambda setting: setting.error_rate)
    if worst.error_rate >= _NOTABLE_ERROR_RATE:
        reason += f" Even so, {worst.error_rate:.0%} of requests failed with {worst.label}."
    return Verdict(headline, reason, places[0].settings)


def _describe_thresholds(setting: Setting, given: Thresholds) -> str:
    thresholds = for_search(given) if setting.typical.capacity else given
    parts = []
    if thresholds.max_p99 is not None:
        parts.append(f"a p99 of at most {thresholds.max_p99 * 1000:,g} ms")
    if thresholds.max_error_rate is not None:
        parts.append(f"an error rate of at most {thresholds.max_error_rate * 100:g}%")
    return " and ".join(parts)


def _describe_failure(setting: Setting) -> str:
    report = max(setting.reports, key=lambda report: report.errors)
    kind = next(iter(report.errors_by_type))
    return (
        f"{setting.error_rate:.0%} ended in an error, so the latencies say little. The commonest"
        f" was {describe_error(kind, report.error_samples[kind])}"
    )


def describe_error(kind: str, sample: str) -> str:
    return printable(f"{kind}: {sample}" if sample else kind)


def _describe_alone(setting: Setting, thresholds: Thresholds) -> tuple[str, str]:
    report, capacity = setting.typical.report, setting.typical.capacity
    if not report.requests:
        return "No request was measured.", ""
    if capacity is not None and capacity.held:
        goal = _describe_thresholds(setting, thresholds)
        above = "No higher rate was found to fail."
        if capacity.failed:
            why = "; ".join(for_search(thresholds).breaches(capacity.failed))
            above = f"{rate(capacity.failed.rate)} failed twice: {why}."
        return f"The highest rate that held {goal} is {rate(capacity.rate)}.", above
    errors = f"{share(setting.error_rate)} failed" if setting.error_rate else "none failed"
    headline = (
        f"At {rate(report.rate)}, 99% of requests ended within {duration(report.latency.p99)},"
        f" and {errors}."
    )
    if (saved := report.calls_saved_by) is None or report.calls is None:
        return headline, ""
    store = f", the store {saved.store:,}" if saved.store else ""
    return headline, (
        f"{counted(report.items, 'item')} took {counted(report.calls, 'call')} of the source."
        f" The cache saved {counted(saved.cache, 'call')}{store} and batching {saved.batching:,}."
    )


def _compare(place: Place, total: int) -> tuple[str, str]:
    best = place.settings
    is_repeated = all(len(setting.runs) > 1 for setting in [*best, place.rival or best[0]])
    if len(best) == 1:
        headline = f"Use {best[0].label}." if is_repeated else f"{best[0].label} came first."
    elif len(best) == total:
        headline = "The two settings tie." if total == 2 else f"All {total} settings tie."
    else:
        headline = f"{len(best)} settings tie for first place{_describe_group(best)}."
    reasons = [_describe_lead(place), _describe_tie(best)]
    if not is_repeated and place.rival:
        reasons.append("One run each cannot tell this from chance: use --repeat 3.")
    return headline, " ".join(filter(None, reasons))


def _describe_group(settings: list[Setting]) -> str:
    """Their values, if they are every combination of those. Else the table says it better."""
    values = {
        name: list(dict.fromkeys(each.options[name] for each in settings))
        for name in settings[0].options
    }
    if math.prod(map(len, values.values())) != len(settings):
        return ""
    return printable(
        ": " + ", ".join(f"{name}={' or '.join(each)}" for name, each in values.items())
    )


def _describe_lead(place: Place) -> str:
    if place.rival is None or place.measure is None:
        return ""
    measure, is_one = place.measure, len(place.settings) == 1
    if isinstance(measure, Requirement):
        return f"The rest fall short: {place.rival.label} {measure.shortfall}."
    ours = measure.show(max(map(measure.typical, place.settings)))
    theirs, rival = measure.show(measure.typical(place.rival)), place.rival.label
    if measure is CALLS:
        lead = f"It makes {ours} calls" if is_one else f"They make at most {ours} calls"
        return f"{lead} of the source. {rival} is about as fast, but makes {theirs}."
    is_alike = len({measure.show(measure.typical(each)) for each in place.settings}) == 1
    lead = f"{'Its' if is_one else 'Their'} {measure.name} is {ours}"
    return f"{lead}{'' if is_alike else ' or better'}, against {theirs} for {rival}."


def _describe_tie(best: list[Setting]) -> str:
    if len(best) == 1:
        return ""
    largest = max(setting.largest_batch or 0 for setting in best)
    is_idle = all(len(in_effect(each)) < len(each.keywords) for each in best)
    if is_idle and all(in_effect(each) == in_effect(best[0]) for each in best):
        return f"No batch reached max_batch_size: the largest had {counted(largest, 'item')}."
    return "The tied settings are too close to tell apart."


def warnings(settings: list[Setting], *, is_served: bool) -> list[str]:
    """What a reader must know before trusting the figures. `settings` may have no runs yet."""
    measured = [setting for setting in settings if setting.runs]
    trials = [trial for each in measured for run in each.runs for trial in run.trials]
    found = []
    failing = [setting for setting in measured if setting.mostly_failed]
    if 0 < len(failing) < len(measured):
        found.append(f"Most requests failed with {some([each.label for each in failing])}.")
    if missing := [setting.label for setting in settings if not setting.runs]:
        found.append(f"The test ended before it reached {some(missing)}.")
    hits = [trial.calls_saved_by.store if trial.calls_saved_by else 0 for trial in trials]
    if any(hits) and len(trials) > 1:
        found.append(
            f"A store answered from {min(hits):,} to {counted(max(hits), 'item')} a run. It keeps"
            " what one run fetched for the next, so later runs spare the source and look faster."
            " To compare settings on the source, leave the store out."
        )
    elif is_served and len(trials) > 1:
        found.append("The server keeps its cache between runs, which favours the later ones.")
    if len(measured) > 1 and all(map(_hardly_reached_the_source, trials)):
        found.append(
            f"The cache answered over {_NEARLY_ALL:.0%} of the items in every run, so the settings"
            " had little to do. To compare them on the source, give more distinct items."
        )
    return [*found, *_describe_lateness(measured)]


def _hardly_reached_the_source(report: Report) -> bool:
    saved = report.calls_saved_by
    return saved is not None and saved.cache > _NEARLY_ALL * report.items


def _describe_lateness(settings: list[Setting]) -> list[str]:
    limits = [
        ((run.capacity and run.capacity.failed) or run.report, setting)
        for setting in settings
        for run in setting.runs
    ]
    late = [(report, setting) for report, setting in limits if report.driver.fell_behind]
    if not late:
        return []
    report, setting = max(late, key=lambda pair: pair[0].driver.lag_p99)
    sender = report.driver
    often = f" in {len(late)} of {len(limits)} runs" if len(limits) > 1 else ""
    which = f" with {setting.label}" if setting.label else ""
    if sender.cpu < _MOSTLY:
        cause = "the machine was busy or a call blocked it"
    elif sender.own_cpu > sender.cpu * _MOSTLY:
        cause = "mostly for the load test itself"
    else:
        cause = "mostly for the loader and its callback"
    return [
        f"Requests went out late{often}, which counts as latency: by {duration(sender.lag_p99)}"
        f" (p99) at {rate(report.rate)}{which}. The event loop computed for {sender.cpu:.0%} of"
        f" that run, {'so ' if sender.cpu < _MOSTLY else ''}{cause}."
    ]
