"""The callback. Each call waits for the machine, which emits for it and ends it."""

import asyncio
import contextlib

from dataloader import DataLoaderError, MultiplexUnsupported, RetryAfter
from tests.model.meter import Meter, Poison

USUAL = "the loader's"
MAX_STALLS = 10


class Call:
    def __init__(self, source, items, emit):
        self.source, self.history = source, source.history
        self.items, self.unsettled, self._emit = list(items), list(items), emit
        self.attempt, self.started = source.attempt, self.history.now()
        self.task = asyncio.current_task()
        self.gate = asyncio.get_running_loop().create_future()
        self.interrupted = self.timed_out = self.refused = self.sent_back = False
        self.unprocessed = []
        # The most that its batch can have waited on request, or stalled, so far.
        self.paused_for = self.stalls = 0
        # A call that is sent again belongs to the fetch of the first one. From outside there may
        # be several candidates for that, so the fetch's beginning has two bounds.
        self.earliest, self.latest = {}, {}
        for item in items:
            parents = [call for call in source.failed if self._may_repeat(call, item)]
            own = [self.started.order] if self.attempt == 1 else []
            assert own or parents, f"{item} is retried, but no call had left it unsettled"
            self.earliest[item] = min(own + [call.earliest[item] for call in parents])
            self.latest[item] = max(own + [call.latest[item] for call in parents])
            self.paused_for = max([self.paused_for] + [call.paused_for for call in parents])
            self.stalls = max([self.stalls] + [call.stalls for call in parents])

    @property
    def unanswered(self):
        return [item for item in self.unsettled if item not in self.unprocessed]

    def _may_repeat(self, call, item):
        if call.refused:
            return item in call.unsettled and self.items == [item] and self.attempt == call.attempt
        return item in call.unsettled and self.attempt == call.attempt + (not call.sent_back)

    def may_be_void(self, item):
        return self.earliest[item] < self.history.invalidated[item]

    def emit(self, item, ttl=USUAL):
        """The value, if the loader has to cache it."""
        given = {} if ttl is USUAL else {"ttl": ttl}
        if self.interrupted:
            self._emit(item, "too late", **given)
            return None
        self.unsettled.remove(item)
        value = self._settle(item, "value", ttl=given.get("ttl", self.history.options["ttl"]))
        self._emit(item, value, **given)
        if self.may_be_void(item):
            return None
        self.history.kept[item] = value
        return value

    def emit_error(self, item):
        error = OSError(f"only {item} failed")
        if not self.interrupted:
            self.unsettled.remove(item)
            self._settle(item, "error", error=error)
        self._emit.error(item, error)

    def emit_again(self, items):
        if not self.interrupted:
            self.unprocessed += items
        self._emit.again(items)

    def end(self, error=None):
        if not self.gate.done():
            self.gate.set_result(error)

    def conclude(self, error):
        options = self.history.options
        if isinstance(error, asyncio.CancelledError):
            self._may_fail(DataLoaderError)
            return
        self.source.meter.note_end(self, error)
        if error is None:
            ttl = options["ttl"] if options["missing_ttl"] is None else options["missing_ttl"]
            for item in self.unanswered:
                self.unsettled.remove(item)
                self._settle(item, "missing", ttl=ttl)
            self.stalls = self.stalls + 1 if self.unsettled == self.items else 0
            self._send_back(DataLoaderError, may_give_up=self.stalls >= MAX_STALLS)
        elif isinstance(error, RetryAfter):
            self.paused_for += max(error.seconds, 0.1)
            self._send_back(error, may_give_up=self.paused_for > options["max_retry_after"])
        elif isinstance(error, Poison) and options["split_on"] and len(self.items) > 1:
            self._send_back(error, may_give_up=False)
        else:
            self.refused = isinstance(error, MultiplexUnsupported)
            if self.refused or self.timed_out or isinstance(error, OSError):
                self.source.failed.append(self)
            self._may_fail(error)

    def _send_back(self, error, *, may_give_up):
        """The unsettled items go again, and no attempt is spent."""
        self.sent_back = True
        self.source.failed.append(self)
        if may_give_up:
            self._may_fail(error)

    def _may_fail(self, error):
        for item in self.unsettled:
            self._settle(item, "error", error=error)

    def _settle(self, item, kind, **details):
        if kind != "error" and self.latest[item] > self.history.invalidated[item]:
            self.history.kept.pop(item, None)
        return self.history.record(item, kind, self.latest[item], **details)


class Source:
    def __init__(self, history, *, stubborn, is_wanted, faults):
        self.history, self.options = history, history.options
        self.calls = []  # whose callback has not returned
        self.failed = []  # which may be sent again
        self.meter = Meter(self.options, lambda: history.now().time)
        self.attempt = self._weight = 1
        self._stubborn, self._is_wanted, self._faults = stubborn, is_wanted, faults

    @property
    def live(self):
        return [call for call in self.calls if not call.interrupted]

    @property
    def slots_taken(self):
        return sum(not call.timed_out for call in self.calls)

    def observe(self, event):
        self.attempt, self._weight = event.attempt, event.weight
        if event.outcome == "timeout":
            self.notice_interruptions(timed_out=True)

    def notice_interruptions(self, *, timed_out=False):
        with self._faults:
            timeout, now = self.options["timeout"], self.history.now().time
            for call in self.calls:
                if call.interrupted:
                    # An abandoned call that ignores its cancellation has its slot until then.
                    call.timed_out |= (
                        timed_out
                        and call.task.cancelling()
                        and (now >= call.started.time + timeout)
                    )
                elif call.task.cancelling():
                    call.interrupted, call.timed_out = True, timed_out
                    if timed_out:
                        assert now >= call.started.time + timeout, "a call timed out early"
                        call.conclude(TimeoutError)
                    else:
                        assert self.options["cancel_abandoned"], "a running call was cancelled"

    async def request_data(self, items, emit):
        with self._faults:
            call = Call(self, items, emit)
            self._check_start(call)
            self.calls.append(call)
        if self._faults:
            return
        try:
            error = await call.gate
        except asyncio.CancelledError:
            if not self._stubborn:
                raise
            call.gate = asyncio.get_running_loop().create_future()
            with contextlib.suppress(asyncio.CancelledError):
                await call.gate
            return
        finally:
            self.calls.remove(call)
        call.conclude(error)
        if error is not None:
            raise error

    def _check_start(self, call):
        options, items = self.options, call.items
        bound = 1 if options["multiplex"] is False else options["max_batch_size"]
        assert 1 <= len(items) == len(set(items)) <= bound, f"the batch {items} breaks its bound"
        if options["group_by"]:
            assert len(set(map(options["group_by"], items))) == 1, f"{items} mixes groups"
        assert self.slots_taken < options["max_concurrency"], "too many calls at once"
        assert call.attempt <= (options["retry"].attempts if options["retry"] else 1)
        assert self._weight == self.meter.weight_of(items), "the event has another weight"
        self.meter.check_start(call, self.live)
        for item in items:
            for other in self.live:
                if item in other.unsettled:
                    assert call.may_be_void(item) or other.may_be_void(item), (
                        f"{item} is fetched twice at once"
                    )
            assert self._is_wanted(item), f"{item} is fetched for nobody"
