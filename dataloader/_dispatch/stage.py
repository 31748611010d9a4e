"""What runs between the window and admission, and may answer items without the source."""

from contextlib import AbstractAsyncContextManager
from typing import Protocol

from dataloader._base.keys import Key
from dataloader._dispatch.job import Job


class Stage(Protocol):
    def take(self, job: Job) -> None:
        """Call the dispatcher's `begin_fetch` before reading anything, and `pass_on` after."""

    def withdraw(self, job: Job) -> None:
        """The job has ended before it was passed on."""

    async def invalidate(self, keys: list[Key] | None) -> None:
        """These items, or with `None` all, have changed at the source."""

    def around_refresh(self, keys: list[Key]) -> AbstractAsyncContextManager[object]:
        """Surrounds a refresh of these items."""

    async def wait_closed(self, patiently: bool) -> None:
        """Let go of the store, after finishing the work in hand if `patiently`."""
