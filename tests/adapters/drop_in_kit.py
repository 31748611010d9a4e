"""What the tests of the drop-in and of the migration guide share."""

import asyncio


class Source:
    """Answers each key with itself, or with the exception given for it."""

    def __init__(self, *, held=False, errors=None):
        self.calls = []
        self.errors = errors or {}
        self.started, self.release = asyncio.Event(), asyncio.Event()
        if not held:
            self.release.set()

    async def fetch(self, keys):
        self.calls.append(list(keys))
        self.started.set()
        await self.release.wait()
        return [self.errors.get(key, key) for key in keys] if self.errors else keys


async def turns(count=20):
    for _ in range(count):
        await asyncio.sleep(0)


async def outcomes(*futures):
    return await asyncio.gather(*futures, return_exceptions=True)


async def after_turns(count, loader, key):
    await turns(count)
    return await loader.load(key)
