"""The loader's users. Each has the history judge whatever it is given."""

import asyncio

from dataloader import State
from tests.model.history import ITEMS


class Faults(list):
    """`with faults:` keeps a failed check for the machine, as the loader or loop would eat it."""

    def __enter__(self):
        pass

    def __exit__(self, kind, error, traceback):
        if isinstance(error, Exception):
            self.append(error)
            return True
        return False


class Caller:
    """A load, load_many, stream or refresh."""

    def __init__(self, world, items):
        self.world, self.loader, self.history = world, world.loader, world.history
        self.items = items
        self.cancelled = False

    def cancel(self):
        self.cancelled = True
        self.future.cancel()

    def ask(self):
        self.question = self.history.question()
        self.note_stale_hits()

    def note_stale_hits(self):
        """They are refetched although nobody waits for them."""
        self.world.unattended.update(
            item
            for item in self.items
            if (value := self.loader.peek(item)) and value.expires <= self.world.loop.now
        )

    def waits_for(self, call):
        return not set(self.items).isdisjoint(call.unsettled)

    def judge(self):
        if self.future.cancelled():
            assert self.cancelled, "a caller got another's cancellation"
        elif (error := self.future.exception()) is not None:
            self.failed(error)
        else:
            self.answered(self.future.result())

    def failed(self, error):
        self.history.check_error(self.question, self.items, error)


class Load(Caller):
    def __init__(self, world, item):
        super().__init__(world, [item])
        self.ask()
        held, state = self.loader.peek(item), self.loader.state(item)
        self.future = self.loader.load(item)
        assert self.future.done() == (held is not None or state is State.MISSING)
        assert held is None or self.future.result() is held

    def answered(self, value):
        self.history.check_answer(self.question, self.items[0], value)


class LoadMany(Caller):
    def __init__(self, world, items, return_exceptions, background):
        super().__init__(world, items)
        self.ask()
        self._return_exceptions = return_exceptions
        self.future = self.loader.load_many(
            items, return_exceptions=return_exceptions, background=background
        )

    def answered(self, answers):
        for item, answer in zip(self.items, answers, strict=True):
            assert self._return_exceptions or not isinstance(answer, Exception)
            self.history.check_answer(self.question, item, answer)

    def failed(self, error):
        assert not self._return_exceptions
        super().failed(error)
        self.world.unattended.update(self.items)  # the others carry on


class Stream(Caller):
    def __init__(self, world, items, **options):
        super().__init__(world, list(dict.fromkeys(items)))
        self.future = asyncio.ensure_future(self._read(items, options))

    async def _read(self, items, options):
        self.ask()
        async for item, answer in self.loader.stream(items, **options):
            with self.world.faults:
                self.items.remove(item)
                self.history.check_answer(self.question, item, answer)

    def answered(self, _):
        assert not self.items, f"a stream ended without {self.items}"


class StreamAhead(Caller):
    """Its `items` are those that were read and not yet yielded."""

    def __init__(self, world, items, ahead, is_async, **options):
        super().__init__(world, [])
        self._unread, self._ahead = list(items), ahead
        self._questions = {}
        source = self._async_input() if is_async else self._input()
        self.future = asyncio.ensure_future(self._read(source, options))

    def _input(self):
        while self._unread:
            item = self._unread.pop(0)
            if item not in self.items:  # repeats may be answered in any order
                self._questions[item] = self.history.question()
            self.items.append(item)
            self.note_stale_hits()
            yield item

    async def _async_input(self):
        for item in self._input():
            yield item
            await asyncio.sleep(0)

    async def _read(self, source, options):
        self.question = self.history.question()
        async for item, answer in self.loader.stream(source, ahead=self._ahead, **options):
            with self.world.faults:
                assert len(self.items) <= self._ahead, "a stream read too far ahead"
                self.note_stale_hits()
                self.items.remove(item)
                self.history.check_answer(self._questions[item], item, answer)

    def answered(self, _):
        assert not self.items + self._unread, "a stream ended early"


class Refresh(Caller):
    def __init__(self, world, items, background):
        super().__init__(world, items or ITEMS)
        self.future = asyncio.ensure_future(self._refresh(items, background))

    async def _refresh(self, items, background):
        self.question = self.history.question()
        held = (State.LOADED, State.STALE, State.MISSING)
        self._promised = items or [item for item in ITEMS if self.loader.state(item) in held]
        await self.loader.refresh(items, background=background)

    def waits_for(self, call):
        """It lets the whole of a running call end, even the retries of its other items."""
        is_repeat = min(call.earliest.values()) < call.started.order
        return is_repeat or not set(self.items).isdisjoint(call.items)

    def answered(self, _):
        self.history.check_refresh(self.question, self._promised, failed=False)

    def failed(self, error):
        super().failed(error)
        self.history.check_refresh(self.question, self._promised, failed=True)


class Screen:
    """The reader of a view. While it is not `reading`, it falls behind."""

    def __init__(self, world, items):
        self.world, self.history = world, world.history
        self.view = world.loader.watch(items)
        self.paused = False
        self.shown = {}
        self.selected = dict.fromkeys(items, self.history.now())
        self.reading = asyncio.Event()
        self.reading.set()
        self.task = asyncio.ensure_future(self._read())

    async def _read(self):
        with self.world.faults:
            async with self.view:
                async for update in self.view:
                    self._check(update)
                    self.shown[update.item] = update
                    await self.reading.wait()

    def set_items(self, items):
        self.selected = {item: self.selected.get(item) or self.history.now() for item in items}
        self.shown = {item: update for item, update in self.shown.items() if item in items}
        self.view.set_items(items)

    def toggle_pause(self):
        self.paused = not self.paused
        (self.view.pause if self.paused else self.view.resume)()

    def _check(self, update):
        item, value = update.item, update.value
        assert item in self.selected, f"{update} is about a removed item"
        assert (value is not None) == (update.state in (State.LOADED, State.STALE)), update
        if value is None:
            return
        assert value.item == item
        assert value.began > self.history.floors[item], f"{update} is too old"
        # A value may age on screen, but one that had expired when it was selected is not fresh.
        selected = self.selected[item]
        if update.state is State.LOADED and value.landed.order < selected.order:
            assert selected.time < value.expires, f"{update} had expired at {selected}"
        if update.state is State.LOADED and update.error is not None:
            self.history.check_fresh_at_failure(value, update.error)

    def check_caught_up(self):
        assert self.shown.keys() == self.selected.keys(), "an item was never reported"
        for item, update in self.shown.items():
            held = self.world.loader.peek(item)
            assert held is None or update.value is held, f"{update} is shown, {held} is cached"
            assert update.value is None or update.value.began > self.history.floors[item], update
            assert update.state is not State.LOADING or self.view.loading
