"""The pieces that shape and place the output, at their edges."""

import io
import math
import os
import stat
import sys

import pytest

from dataloader_adapters.cli._common.output import open_output
from dataloader_adapters.cli._scalars.formats import Curve, write_csv, write_table
from dataloader_adapters.cli._scalars.sparkline import sparkline
from dataloader_adapters.tensorboard import Point, Series


@pytest.mark.parametrize(
    ("values", "line"),
    [
        ([], ""),
        ([5], "▁"),
        (range(8), "▁▂▃▄▅▆▇█"),
        ([0.1] * 1001, "▁" * 16),
        ([math.nan, math.inf], "!!"),
        ([0] * 31 + [math.nan], "▁" * 15 + "!"),
        ([-sys.float_info.max, sys.float_info.max], "▁█"),
    ],
)
def test_sparkline(values, line):
    assert sparkline(values) == line


@pytest.mark.parametrize("name", ["=a", "+a", "-a", "@a", "\ta", "\ra", "  =a"])
def test_csv_defuses_names_but_not_negative_numbers(name):
    stream = io.StringIO(newline="")
    write_csv([Curve(Series(name, name), [Point(1.5, -2, -0.5)], False)], stream)
    assert stream.getvalue().replace('"', "").endswith(f"\n'{name},'{name},-2,1.5,-0.5\r\n")


def test_the_table_lists_a_series_without_points(tmp_path):
    with open_output(str(tmp_path / "table")) as stream:
        write_table([Curve(Series("run-1", "loss"), [], False)], stream)
    last_row = (tmp_path / "table").read_text(encoding="utf-8").splitlines()[-1]
    assert last_row.split() == ["run-1", "loss", "0"]


def test_replacing_a_file_keeps_its_link_and_permissions(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(mode=0o600)
    link.symlink_to(target)
    with open_output(str(link)) as stream:
        stream.write("new")
    assert link.is_symlink()
    assert (target.read_text(), stat.S_IMODE(target.stat().st_mode)) == ("new", 0o600)


def test_a_named_pipe_is_written_not_replaced(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        with open_output(str(pipe)) as stream:
            stream.write("data")
        assert reader.read() == b"data"
