"""Serve the dashboard until Ctrl-C."""

import argparse
import asyncio
from contextlib import AsyncExitStack, suppress

from dataloader_adapters._demo_source import DemoSource

from .server import serve

MORE_STEPS = 200


async def train(source: DemoSource) -> None:
    """Keep the built-in runs going for a while, so that a refresh has something to show."""
    for _ in range(MORE_STEPS):
        await asyncio.sleep(2)
        source.advance()


async def main(url: str | None, host: str, port: int) -> None:
    async with AsyncExitStack() as stack:
        if url is None:
            source = await stack.enter_async_context(DemoSource(latency=0.2))
            stack.callback(asyncio.create_task(train(source)).cancel)
            url = source.url
        address = await stack.enter_async_context(serve(url, host=host, port=port))
        print(f"Dashboard at {address} (Ctrl-C to quit)", flush=True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        prog="python -m examples.dashboard", description="Chart a TensorBoard's scalars."
    )
    parser.add_argument("url", nargs="?", help="a running TensorBoard (default: made-up runs)")
    parser.add_argument("--host", default="127.0.0.1", help="where to listen (%(default)s)")
    parser.add_argument("--port", type=int, default=8050, help="0 picks a free one (%(default)s)")
    arguments = parser.parse_args()
    if not 0 <= arguments.port <= 65535:
        parser.error("--port must be between 0 and 65535")
    if not arguments.host:  # which would mean every interface
        parser.error("--host is empty")
    try:
        with suppress(KeyboardInterrupt):
            asyncio.run(main(arguments.url, arguments.host, arguments.port))
    except ValueError as error:
        parser.error(str(error))
    except OSError as error:
        parser.exit(1, f"cannot listen there ({error.strerror}): try another --port or --host\n")
