"""A live scalars dashboard on aiohttp, built on views: `python -m examples.dashboard`."""
