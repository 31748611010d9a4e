"""The counts that two benchmarks report, on small inputs. Nothing here is timed."""

import lzma
import struct

import pytest

from benchmarks.eviction import fetched_by_loader, read_trace
from tests.commands import ROOT, run_python


def rows(printed):
    return [line.strip("| ").split(" | ") for line in printed.splitlines() if line[:2] == "| "][1:]


def test_no_good_item_is_lost_to_a_metered_source():
    printed = run_python("-m", "benchmarks.metered", "--items", "128", cwd=ROOT)
    retry_alone, *others = [(lost, accepted) for _, lost, accepted, *_ in rows(printed)]
    assert retry_alone == ("63", "2")
    assert others == [("0", "14")] * 4


def test_a_trace_file_is_replayed(tmp_path):
    trace = tmp_path / "loop.trace.xz"
    trace.write_bytes(lzma.compress(struct.pack(">300i", *[*range(-50, 50)] * 3)))
    printed = run_python("-m", "benchmarks.eviction", "--reads", "250", trace, cwd=ROOT)
    assert rows(printed)[-1][:4] == ["loop", "250", "20", "250"]


@pytest.mark.parametrize("data", [b"", b"\0\0\1", b"1\n2\n"])
def test_another_kind_of_file_is_refused(tmp_path, data):
    (tmp_path / "trace").write_bytes(data)
    with pytest.raises(ValueError, match="32-bit"):
        read_trace(tmp_path / "trace")


async def test_only_lru_loses_popular_keys_to_a_scan():
    trace = [*range(10), *range(10), *range(100, 400), *range(10)]
    assert await fetched_by_loader(trace, 50, "lru") == 320
    assert await fetched_by_loader(trace, 50, "s3fifo") == 310
