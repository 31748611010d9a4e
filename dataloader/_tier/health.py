"""One store, as an event loop sees it: every operation is timed, and a sick store is left alone."""

from collections.abc import Awaitable
from math import inf
from typing import Final, TypeVar

from dataloader._runtime.runtime import Runtime
from dataloader.errors import StoreError, logger
from dataloader.stores.operations import describe_failure
from dataloader.stores.protocol import Store
from dataloader.stores.registry import open_store
from dataloader.stores.urls import redact

Result = TypeVar("Result")

RETRY_SECONDS: Final = 1.0
# A store that fails some operations and not others falls sick again and again.
SECONDS_BETWEEN_WARNINGS: Final = 10.0
# A timeout that fires this late says that the loop stood still, and nothing about the store.
LATE_SECONDS: Final = 0.25


class Link:
    def __init__(self, runtime: Runtime, target: str | Store) -> None:
        self.runtime = runtime
        self.store = open_store(target) if isinstance(target, str) else target
        self.url = target if isinstance(target, str) else ""
        self.label = f"the store {redact(self.url) or type(target).__name__}"
        self._retry_at: float | None = None
        self._warned_at = -inf
        self._has_warned = False

    @property
    def is_sick(self) -> bool:
        return self._retry_at is not None

    def reopen(self) -> None:
        if self.url:  # a `Store` object was never closed
            self.store = open_store(self.url)
        self._retry_at = None

    def claim_try(self) -> bool:
        """Whether a batch should use the store. While it is sick, one a second does."""
        if self._retry_at is None:
            return True
        if self.runtime.now() < self._retry_at:
            return False
        self._retry_at = self.runtime.now() + RETRY_SECONDS
        return True

    async def attempt(
        self, timeout: float, operation: Awaitable[Result], *, is_retry: bool = False
    ) -> Result:
        """The operation's result, or `StoreError`.

        A retry that fails is no news, and must not keep loads from a store that they can use.
        """
        deadline = self.runtime.now() + timeout
        try:
            result = await self.runtime.within(timeout, operation)
        except Exception as error:
            cause = describe_failure(error, self.url, timeout, "store_timeout")
        else:
            if self._has_warned:
                logger.info("%s answers again", self.label)
            self._retry_at, self._has_warned = None, False
            return result
        if not is_retry and self.runtime.now() < deadline + LATE_SECONDS:
            self._fall_sick(cause)
        # Not chained: the driver's own message may hold the password.
        raise StoreError(f"{self.label} failed: {cause}")

    def _fall_sick(self, cause: str) -> None:
        now = self.runtime.now()
        self._retry_at = now + RETRY_SECONDS
        if not self._has_warned and now >= self._warned_at + SECONDS_BETWEEN_WARNINGS:
            self._warned_at, self._has_warned = now, True
            logger.warning("%s failed, so loads go to the source for now: %s", self.label, cause)
