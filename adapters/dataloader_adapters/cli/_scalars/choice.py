"""Which of a server's series `--run` and `--tag` ask for."""

import re
from collections.abc import Sequence

from ...tensorboard import Series
from .._common.errors import NothingToShow
from .._common.text import some


def select(
    found: list[Series], runs: Sequence[re.Pattern[str]], tags: Sequence[re.Pattern[str]]
) -> list[Series]:
    for field, patterns in (("run", runs), ("tag", tags)):
        if not patterns:
            continue
        names = sorted({getattr(series, field) for series in found})
        matching = {name for name in names if any(each.search(name) for each in patterns)}
        if not matching:
            asked = " or ".join(f"'{each.pattern}'" for each in patterns)
            raise NothingToShow(
                f"no {field} matches the regular expression {asked}; choose among {some(names)}"
            )
        found = [series for series in found if getattr(series, field) in matching]
    return found
