"""Show each result when it arrives, then widen the selection and fetch only what is new.

Run it with `python examples/streaming.py`.
"""

import asyncio
import time

from dataloader import DataLoader, Emit

SECONDS_TO_ANSWER = {"Oslo": 0.3, "Lima": 0.1, "Cairo": 0.2, "Hanoi": 0.1}
DEGREES = {"Oslo": 4, "Lima": 19, "Cairo": 27, "Hanoi": 31}


async def request_temperatures(cities: list[str], emit: Emit[str, int]) -> None:
    """Stands in for one request whose response arrives in parts."""
    print("  request for", ", ".join(cities))

    async def receive(city: str) -> None:
        await asyncio.sleep(SECONDS_TO_ANSWER[city])
        emit(city, DEGREES[city])

    await asyncio.gather(*map(receive, cities))


async def show(temperatures: DataLoader[str, int], cities: list[str]) -> None:
    print("Showing", ", ".join(cities))
    started = time.perf_counter()
    async for city, degrees in temperatures.stream(cities):
        print(f"  after {time.perf_counter() - started:.1f} s: {city}, {degrees} C")


async def main() -> None:
    async with DataLoader(request_temperatures) as temperatures:
        await show(temperatures, ["Oslo", "Lima", "Cairo"])
        await show(temperatures, ["Oslo", "Lima", "Cairo", "Hanoi"])
        assert temperatures.stats().items_fetched == 4


if __name__ == "__main__":
    asyncio.run(main())
