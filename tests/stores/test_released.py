"""A rolling deploy: workers of release 0.1 and of this code share one store."""

import io
import subprocess
import tarfile
import time
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest

from tests.commands import ROOT
from tests.stores.processes import PATIENCE, Workers

RELEASE = "2b9482b"
ITEMS = [1, "é", b"{", 2**70, 1.5, Decimal("1.1"), UUID(int=7), date(2026, 1, 1), None]
ITEMS += [datetime(2026, 1, 1, tzinfo=UTC), (1, "a"), frozenset([1, 2])]
REPEATED = datetime(2026, 11, 1, 1, 30, fold=1, tzinfo=ZoneInfo("America/New_York"))

pytestmark = pytest.mark.parametrize("store_url", ["sqlite", "redis", "cluster"], indirect=True)


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    try:
        archive = subprocess.run(
            ["git", "archive", RELEASE], cwd=ROOT, capture_output=True, check=True
        )
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("the release is not in this copy's history")
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder


@pytest.fixture
def deploy(release, store_url, tmp_path):
    with Workers(tmp_path, store_url) as group:
        [old], [new] = group.start(1, tree=release), group.start(1)
        yield group, old, new


def becomes(worker, items, revision):
    deadline = time.monotonic() + PATIENCE
    while worker.call("load", items) != [f"{revision} {item}" for item in items]:
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_each_reads_what_the_other_stored(deploy):
    _, old, new = deploy
    for writer, reader, items in [(old, new, ITEMS[0::2]), (new, old, ITEMS[1::2])]:
        assert writer.call("load", items) == reader.call("load", items)
    assert (old.call("fetched"), new.call("fetched")) == (ITEMS[0::2], ITEMS[1::2])
    # Only the release refuses this, which shows that each runs its own code.
    assert [each.call("can_encode", datetime.min.time()) for each in (old, new)] == [False, True]


def test_changes_travel_both_ways(deploy):
    group, old, new = deploy
    items, revision = [*ITEMS, REPEATED], "old"
    for writer, reader in [(old, new), (new, old)]:
        for change, which in [("invalidate", items), ("invalidate", None), ("refresh", items)]:
            for worker in (reader, writer):
                becomes(worker, items, revision)
            group.commit(revision := f"{revision}+")
            assert writer.call(change, which) is not False
            becomes(reader, items, revision)
