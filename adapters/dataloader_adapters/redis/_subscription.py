"""Hearing notices, on a bare connection: the driver's `PubSub` would hide a gap by reconnecting."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator
from typing import Final

from dataloader import StoreError
from dataloader_adapters.redis._servers import Cluster, Server

CONNECTING_SECONDS: Final = 3.0
CLOSING_SECONDS: Final = 0.25
# Silence is counted in several waits, so that one stall of this process does not pass for it.
WAIT_SECONDS: Final = 0.5
MAX_SILENT_WAITS: Final = 4


async def listen(server: Server | Cluster, pattern: bytes) -> AsyncGenerator[bytes, None]:
    """Yield `b""` once subscribed, then each message. Raises when the connection is lost."""
    connection = reading = None
    try:
        try:
            async with asyncio.timeout(CONNECTING_SECONDS):
                connection = await server.listener()
                await connection.send_command("PSUBSCRIBE", pattern)
        except TimeoutError:
            raise StoreError(f"no connection in {CONNECTING_SECONDS:g} s") from None
        silent_waits = 0
        while silent_waits < MAX_SILENT_WAITS:
            # A task, so that a wait can end without cancelling anything.
            reading = reading or asyncio.create_task(
                connection.read_response(push_request=True, disconnect_on_error=False)
            )
            await asyncio.wait([reading], timeout=WAIT_SECONDS)
            if not reading.done():
                silent_waits += 1
                if silent_waits == 1:
                    await connection.send_command(*server.heartbeat)
                continue
            reply, reading, silent_waits = reading.result(), None, 0
            match reply:
                case [b"psubscribe", *_]:
                    yield b""
                case [b"pmessage", _, _, notice]:
                    yield notice
        raise StoreError(f"the subscription was silent for {WAIT_SECONDS * MAX_SILENT_WAITS:g} s")
    finally:
        if reading is not None:
            reading.cancel()
            reading.add_done_callback(lambda task: task.cancelled() or task.exception())
        if connection is not None:
            with contextlib.suppress(TimeoutError):  # ending TLS waits for the other side
                async with asyncio.timeout(CLOSING_SECONDS):
                    await connection.disconnect()
