"""One store, as an event loop sees it: every operation is timed, and a sick store is left alone."""

from collections.abc import Awaitable
from typing import Final, TypeVar

from dataloader._runtime.runtime import Runtime
from dataloader.errors import StoreError, logger
from dataloader.stores.operations import describe_failure
from dataloader.stores.protocol import Store
from dataloader.stores.registry import open_store
from dataloader.stores.urls import redact

Result = TypeVar("Result")

RETRY_SECONDS: Final = 1.0


class Link:
    def __init__(self, runtime: Runtime, target: str | Store) -> None:
        self.runtime = runtime
        self.store = open_store(target) if isinstance(target, str) else target
        self.url = target if isinstance(target, str) else ""
        self.label = f"the store {redact(self.url) or type(target).__name__}"
        self._retry_at: float | None = None

    @property
    def is_sick(self) -> bool:
        return self._retry_at is not None

    def claim_try(self) -> bool:
        """Whether a batch should use the store. While it is sick, one a second does."""
        if self._retry_at is None:
            return True
        if self.runtime.now() < self._retry_at:
            return False
        self._retry_at = self.runtime.now() + RETRY_SECONDS
        return True

    async def attempt(self, timeout: float, operation: Awaitable[Result]) -> Result:
        """The operation's result, or `StoreError`."""
        try:
            result = await self.runtime.within(timeout, operation)
        except Exception as error:
            cause = describe_failure(error, self.url, timeout)
        else:
            if self.is_sick:
                logger.info("%s answers again", self.label)
                self._retry_at = None
            return result
        if not self.is_sick:
            logger.warning("%s failed, so loads go to the source for now: %s", self.label, cause)
        self._retry_at = self.runtime.now() + RETRY_SECONDS
        # Not chained: the driver's own message may hold the password.
        raise StoreError(f"{self.label} failed: {cause}")
