"""Tasks, timers and futures: on asyncio, on Trio, or with no event loop."""
