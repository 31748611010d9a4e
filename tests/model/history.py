"""The plain model: all that the source has said and all that was cleared, in order.

It knows nothing of batches or queues. It judges whether an answer could rightly have been given.
"""

import itertools
from collections import defaultdict
from dataclasses import dataclass
from math import inf

from dataloader import NotFound

ITEMS = range(5)


@dataclass(frozen=True)
class Moment:
    order: int
    time: int


@dataclass(frozen=True, eq=False)
class Outcome:
    """How one fetch or prime of an item ended. Those of kind "value" are the loader's values."""

    item: int
    kind: str  # "value", "missing" or "error"
    began: int
    landed: Moment
    expires: float
    error: BaseException | type[BaseException] | None = None  # a type, if the loader makes it

    def explains(self, error):
        if isinstance(error, NotFound):
            return self.kind == "missing" and error.item == self.item
        return self.error is error or self.error is type(error)


@dataclass(frozen=True)
class Question:
    """When something was asked, and how old each item's answer may therefore be."""

    moment: Moment
    floors: dict[int, int]


class History:
    def __init__(self, options, clock):
        self.options = options
        self.outcomes = defaultdict(list)
        self.invalidated = dict.fromkeys(ITEMS, 0)
        # No answer may come from a fetch that began before this. Refreshes raise it too.
        self.floors = dict.fromkeys(ITEMS, 0)
        # The values that a cache with room for everything must be holding.
        self.kept = {}
        self._clock = clock
        self._order = itertools.count(1)

    def now(self):
        return Moment(next(self._order), self._clock())

    def question(self):
        return Question(self.now(), dict(self.floors))

    def record(self, item, kind, began, *, ttl=None, error=None):
        landed = self.now()
        expires = inf if ttl is None else landed.time + ttl
        self.outcomes[item].append(Outcome(item, kind, began, landed, expires, error))
        return self.outcomes[item][-1]

    def invalidate(self, items):
        order = self.now().order
        for item in items:
            self.invalidated[item] = self.floors[item] = order
            self.kept.pop(item, None)

    def servable_until(self, value):
        return value.expires + self.options["stale_while_revalidate"]

    def check_answer(self, question, item, answer):
        if isinstance(answer, Exception):
            self.check_error(question, [item], answer)
            return
        assert answer.item == item, f"{item} was answered with {answer}"
        assert answer.began > question.floors[item], f"{answer} is too old for {question}"
        asked = question.moment
        if answer.landed.order > asked.order or asked.time < self.servable_until(answer):
            return
        excused_until = answer.expires + self.options["stale_if_error"]
        assert any(
            outcome.kind == "error" and outcome.landed.time < excused_until
            for outcome in self._since(question, item)
        ), f"{answer} had expired for {question}"

    def check_error(self, question, items, error):
        """A failure is never served from memory, and a missing marker only while it is fresh."""
        asked = question.moment
        assert any(
            outcome.explains(error)
            and outcome.began > question.floors[item]
            and (
                outcome.landed.order > asked.order
                or (outcome.kind == "missing" and asked.time < outcome.expires)
            )
            for item in items
            for outcome in self.outcomes[item]
        ), f"nothing explains {error!r} for {items} and {question}"

    def check_refresh(self, question, items, *, failed):
        called = question.moment.order
        for item in items:
            kinds = {outcome.kind for outcome in self.outcomes[item] if outcome.began > called}
            assert kinds, f"refresh ended before a new fetch of {item} did"
            if not failed:
                assert kinds != {"error"}, f"refresh hid the failure of {item}"
                self.floors[item] = max(self.floors[item], called)

    def check_fresh_at_failure(self, value, error):
        assert any(
            outcome.explains(error) and outcome.landed.time < value.expires
            for outcome in self.outcomes[value.item]
        ), f"{value} had expired when its refetch failed"

    def _since(self, question, item):
        return [o for o in self.outcomes[item] if o.landed.order > question.moment.order]
