"""Serve an exchange rate while it is fresh, while it is fetched again, and through an outage.

Run it with `python examples/expiry.py`.
"""

import asyncio
import logging

from dataloader import DataLoader, Emit


class Bank:
    def __init__(self) -> None:
        self.rate = 1.10
        self.is_up = True

    async def request_rates(self, currencies: list[str], emit: Emit[str, float]) -> None:
        if not self.is_up:
            raise ConnectionError("the bank is down")
        emit.many((currency, self.rate) for currency in currencies)


async def main() -> None:
    logging.getLogger("dataloader").setLevel(logging.ERROR)  # It warns of the outage below.
    bank = Bank()
    rates = DataLoader(bank.request_rates, ttl=0.2, stale_while_revalidate=0.3, stale_if_error=60)

    async def show(moment: str) -> None:
        state = rates.state("EUR").name
        print(f"{moment:<34}{state:<12}{await rates.load('EUR'):.2f}")

    await show("first load")
    bank.rate = 1.25
    await show("within the ttl")
    await asyncio.sleep(0.25)
    await show("past the ttl: served at once")
    await asyncio.sleep(0.05)
    await show("the refetch has landed")
    bank.is_up = False
    await asyncio.sleep(0.6)
    await show("the refetch fails: the old value")


if __name__ == "__main__":
    asyncio.run(main())
