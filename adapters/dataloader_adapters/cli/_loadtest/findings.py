"""All that a load test has to report, whichever form the report takes."""

from dataclasses import dataclass
from typing import Any

from ...loadtest import Report
from .outcomes import Run, Setting
from .ranking import Place
from .verdict import Verdict

_BRIEF = ("rate", "requests", "errors", "latency", "driver", "interrupted", "calls_saved_by")


@dataclass(frozen=True)
class Findings:
    target: str
    settings: list[Setting]
    """Those that ran, in the order in which they were given."""
    places: list[Place]
    verdict: Verdict
    warnings: list[str]

    @property
    def ranked(self) -> list[tuple[int, Setting]]:
        return [(place.rank, setting) for place in self.places for setting in place.settings]

    @property
    def breaches(self) -> list[str]:
        return [
            f"{setting.label}: {breach}" if setting.label else breach
            for setting in self.settings
            for breach in setting.breaches
        ]

    def as_json(self) -> dict[str, Any]:
        """The top level has the same fields with or without a sweep: the slowest setting's."""
        ranks = {setting: rank for rank, setting in self.ranked}
        runs = [_setting_as_json(setting, ranks[setting]) for setting in self.settings]
        verdict = {
            "text": f"{self.verdict.headline} {self.verdict.reason}".strip(),
            "best": [setting.options for setting in self.verdict.best],
            "tie": len(self.verdict.best) > 1,
            "warnings": self.warnings,
        }
        slowest = max(runs, key=lambda run: run["latency"]["p99"])
        sweep = {"runs": runs} if self.settings[0].options else {}
        return {"target": self.target, "verdict": verdict, **slowest, **sweep}


def _setting_as_json(setting: Setting, rank: int) -> dict[str, Any]:
    typical = setting.typical
    return {
        "options": setting.options,
        "rank": rank,
        "breaches": setting.breaches,
        **typical.report.to_dict(),
        **_search_as_json(typical),
        "repeats": [_brief(run.report) | _search_as_json(run) for run in setting.runs],
    }


def _search_as_json(run: Run) -> dict[str, Any]:
    if run.capacity is None:
        return {}
    return {"max_rate": run.max_rate, "trials": [_brief(trial) for trial in run.trials]}


def _brief(report: Report) -> dict[str, Any]:
    return {name: value for name, value in report.to_dict().items() if name in _BRIEF}
