"""Callbacks for the tests of rates, pauses and splits."""

from tests.engine.kit import Source


class TimedSource(Source):
    """Also records when each call started, in seconds since it was made."""

    def __init__(self, clock):
        super().__init__()
        self.starts = []
        self._clock, self._made_at = clock, clock.now()

    async def __call__(self, items, emit):
        self.starts.append((self._clock.now() - self._made_at, list(items)))
        await super().__call__(items, emit)


class Poison(Exception):
    pass


class PoisonedSource(Source):
    """Refuses a whole batch that has one of these items."""

    def __init__(self, *poison):
        super().__init__()
        self.poison = set(poison)

    async def __call__(self, items, emit):
        if self.poison.isdisjoint(items):
            return await super().__call__(items, emit)
        self.batches.append(list(items))
        raise Poison(*items)


def itself(item):
    return item


def kinds(answers):
    """The answers, with each error replaced by its type."""
    return [type(answer) if isinstance(answer, Exception) else answer for answer in answers]


async def answer_all(held):
    """Answer the running calls, the oldest first, until no more start."""
    while held.running:
        await held.running[0].answer()
