"""A process that is killed in the middle of a `move`."""

import asyncio

import pytest

from dataloader import stores
from tests.stores.processes import Workers

ITEMS = list(range(3000))


def listing(url):
    return asyncio.run(stores.list_caches(url))


@pytest.mark.parametrize("store_url", ["sqlite", "redis", "cluster"], indirect=True)
@pytest.mark.parametrize("direction", ["to a file", "from a file"])
def test_a_move_killed_while_it_copies_leaves_the_source_whole(store_url, tmp_path, direction):
    file = f"sqlite:///{tmp_path / 'other.db'}"
    source, destination = (store_url, file) if direction == "to a file" else (file, store_url)
    with Workers(tmp_path, source) as group:
        filler, mover, checker = group.start(3)
        values = filler.call("load", ITEMS)
        filler.call("close")
        [whole] = listing(source)
        assert whole.entries == len(ITEMS)

        mover.begin("move_one_page", f"{source}#rows", destination)
        mover.result("copying")
        mover.kill()

        assert 0 < listing(destination)[0].entries < len(ITEMS)
        assert listing(source) == [whole]
        assert checker.call("load", ITEMS) == values
        assert checker.call("fetched") == []

    asyncio.run(stores.move(f"{source}#rows", destination))
    assert (listing(source), listing(destination)) == ([], [whole])
