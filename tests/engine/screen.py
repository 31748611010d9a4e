"""Reading a view in tests."""

from tests.engine.kit import settle, start


async def updates(view):
    """Everything that the view has to report, as `(item, state, value)` and any error."""
    seen = []

    async def read():
        async for update in view:
            error = () if update.error is None else (update.error,)
            seen.append((update.item, update.state.value, update.value, *error))

    await settle()
    reader = await start(read)
    reader.cancel()
    await settle()
    assert reader.error is None
    return seen
