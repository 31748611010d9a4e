"""Keep a scoreboard current as its selection changes, it is refreshed and it is hidden.

Run it with `python examples/views.py`.
"""

import asyncio

from dataloader import DataLoader, Emit, View

SCORES = {"red": 1, "green": 4, "blue": 2}


async def request_scores(teams: list[str], emit: Emit[str, int]) -> None:
    print("  request for", ", ".join(teams))
    await asyncio.sleep(0.05)
    emit.many((team, SCORES[team]) for team in teams)


async def draw(view: View[str, int]) -> None:
    async for update in view:
        print(f"  {update.item}: {update.value} ({update.state.value})")


async def main() -> None:
    scores = DataLoader(request_scores)
    async with asyncio.TaskGroup() as tasks, scores.watch(["red", "green"]) as view:
        tasks.create_task(draw(view))
        print("Showing red and green")
        await view.settled()

        print("Showing red and blue: only blue is fetched")
        view.set_items(["red", "blue"])
        await view.settled()

        print("Refreshing red: its old score stays until the new one lands")
        SCORES["red"] += 1
        await scores.refresh(["red"])

        print("Hidden: invalidating blue fetches nothing")
        view.pause()
        await scores.invalidate(["blue"])
        await asyncio.sleep(0.1)

        print("Shown again")
        view.resume()
        await view.settled()


if __name__ == "__main__":
    asyncio.run(main())
