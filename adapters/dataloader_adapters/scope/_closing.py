"""Closing several loaders, so that one's failure or wait does not keep another open."""

from typing import Any

import anyio

from dataloader import DataLoader


async def close_together(loaders: list[DataLoader[Any, Any]]) -> None:
    """Close and remove them all. Cancellation does not cut the wait short."""
    if not loaders:
        return
    failures: list[Exception] = []

    async def close(built: DataLoader[Any, Any]) -> None:
        try:
            await built.__aexit__(None, None, None)  # shielded, unlike `aclose`
        except Exception as error:
            failures.append(error)

    left = loaders[::-1]
    try:
        # Most often nothing is running, and a task for each would outweigh a small query.
        while len(left) == 1 or (left and _is_idle(left[-1])):
            await close(left[-1])
            left.pop()
    finally:
        if left:
            # All at once: one loader's call may not end until another's has been cancelled.
            with anyio.CancelScope(shield=True):
                async with anyio.create_task_group() as tasks:
                    for built in reversed(left):
                        tasks.start_soon(close, built)
    loaders.clear()
    _raise_first(failures)


def _is_idle(built: DataLoader[Any, Any]) -> bool:
    stats = built.stats()
    return not (stats.running or stats.pending)


def close_without_loop(loaders: list[DataLoader[Any, Any]]) -> None:
    """Close and remove them all. Each was entered with a plain `with`."""
    failures = []
    for built in loaders:
        try:
            built.__exit__(None, None, None)
        except Exception as error:
            failures.append(error)
    loaders.clear()
    _raise_first(failures)


def _raise_first(failures: list[Exception]) -> None:
    if failures:
        for other in failures[1:]:
            failures[0].add_note(f"another loader failed to close too: {other!r}")
        raise failures[0]
