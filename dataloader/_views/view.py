"""`View`: the items that a screen or a socket shows now, kept current."""

from collections.abc import Callable, Iterable
from typing import Generic, Self, TypeVar

from dataloader._base.keys import Key
from dataloader._dispatch.dispatcher import Dispatcher
from dataloader._views.index import Index
from dataloader._views.state import Selection, Update
from dataloader.errors import LoaderClosed

Item = TypeVar("Item")
Value = TypeVar("Value")


class View(Generic[Item, Value]):
    """From `loader.watch(items)`. Enter it with `async with`, and iterate it for `Update`s.

    It reports each item's state, then each change. A reader that falls behind gets only the latest
    update for each item. Cancelling a read, or `settled`, loses nothing.
    """

    def __init__(
        self,
        bind: Callable[[], Dispatcher],
        keys_of: Callable[[Iterable[Item]], list[Key]],
        items: Iterable[Item],
    ) -> None:
        self._bind, self._keys_of = bind, keys_of
        self._first_keys = keys_of(items)
        self._starts_paused = self._left = False
        self._selection: Selection | None = None

    async def __aenter__(self) -> Self:
        if self._selection is not None:
            raise RuntimeError("a view is entered once: call watch again for another")
        dispatcher = self._bind()
        selection = Selection(dispatcher, Index.of(dispatcher.table), paused=self._starts_paused)
        try:
            selection.select(self._first_keys)
        except BaseException:
            selection.close()
            raise
        self._selection, self._first_keys = selection, []
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        if not self._left:
            self._left = True
            self._entered().close()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Update[Item, Value]:
        selection = self._entered()
        while not selection.unread:
            if self._left:
                raise StopAsyncIteration
            self._require_its_loader()
            await selection.changed.wait()
        return selection.unread.popitem(last=False)[1]

    def set_items(self, items: Iterable[Item]) -> None:
        """Show these instead. Only new items are fetched; removed ones are reported no more."""
        keys = self._keys_of(items)
        if self._selection is None:
            self._first_keys = keys
        else:
            self._open().select(keys)

    def pause(self) -> None:
        """Send none of this view's fetches until `resume`. Those already running still land."""
        if self._selection is None:
            self._starts_paused = True
        else:
            self._open().pause()

    def resume(self) -> None:
        if self._selection is None:
            self._starts_paused = False
        else:
            self._open().resume()

    @property
    def loading(self) -> bool:
        """Whether any item awaits a fetch, including one that a pause holds back."""
        selection = self._selection
        return selection is not None and bool(selection.due) and not selection.dispatcher.is_closed

    async def settled(self) -> None:
        """Wait until `loading` is false."""
        selection = self._entered()
        while selection.due:
            self._require_its_loader()
            await selection.settled.wait()

    def _entered(self) -> Selection:
        if self._selection is None:
            raise RuntimeError("enter the view first: async with loader.watch(items) as view")
        return self._selection

    def _open(self) -> Selection:
        if self._left:
            raise RuntimeError("the view is closed: its `async with` block has ended")
        self._require_its_loader()
        return self._entered()

    def _require_its_loader(self) -> None:
        if self._bind() is not self._entered().dispatcher:
            raise LoaderClosed(
                "the view's loader or its event loop has closed since it was entered"
            )
