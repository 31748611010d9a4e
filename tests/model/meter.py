"""When the source may be called: a plain model of a rate, of pauses and of a breaker."""

from math import inf

from dataloader import MultiplexUnsupported, RetryAfter


class Poison(Exception):
    """What `split_on` matches."""


class Meter:
    def __init__(self, options, clock):
        self._options, self._clock = options, clock
        self._starts = []
        self._paused_until = 0
        self._failures, self._open_until, self._test = 0, None, None
        # Since the loop was last at rest: a refusal reaches its callers a turn later.
        self.has_been_down = False

    def weight_of(self, items):
        weigh = self._options["weight"]
        return len(items) if weigh is None else sum(map(weigh, items))

    def never_allows(self, item):
        rate = self._options["rate"]
        return rate is not None and self.weight_of([item]) > (rate.weight or inf)

    @property
    def breaker(self):
        if self._options["breaker"] is None:
            return None
        if self._open_until is None:
            return "closed"
        return "open" if self._clock() < self._open_until else "half_open"

    def check_start(self, call, running):
        now, weight, rate = self._clock(), self.weight_of(call.items), self._options["rate"]
        most = self._options["max_batch_weight"] or inf
        assert weight <= most or len(call.items) == 1, f"{call.items} is too heavy"
        assert now >= self._paused_until, "a call started during a pause"
        if rate is not None:
            self._starts = [start for start in self._starts if start[0] > now - rate.per]
            self._starts.append((now, weight))
            assert len(self._starts) <= (rate.calls or inf), "too many starts in a span"
            total = sum(weight for _, weight in self._starts)
            assert total <= (rate.weight or inf), "too much weight in a span"
        assert self.breaker != "open", "a source that is down was called"
        if self.breaker == "half_open":
            assert self._test not in running, "two calls test the source at once"
            self._test = call

    def note_end(self, call, error):
        """`error` is what the call raised, the type of a timeout, or `None`."""
        if isinstance(error, RetryAfter):
            self._paused_until = max(self._paused_until, self._clock() + error.seconds)
            return
        breaker, is_test = self._options["breaker"], call is self._test
        if breaker is None or not (self.breaker == "closed" or is_test):
            return
        if error is None or (is_test and self._is_an_answer(error)):
            self._failures, self._open_until = 0, None
        elif not self._is_an_answer(error):
            self._failures += 1
            if self._failures >= breaker.failures:
                self._open_until = self._clock() + breaker.reset
                self.has_been_down = True

    def note_rest(self):
        self.has_been_down = self._open_until is not None

    def _is_an_answer(self, error):
        if isinstance(error, MultiplexUnsupported):
            return self._options["multiplex"] is None
        return isinstance(error, Poison) and self._options["split_on"] is not None
