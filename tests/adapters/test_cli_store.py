"""`dataloader store`, as a process."""

import os
import pty
import sqlite3
from contextlib import closing

import pytest

from tests.adapters.command_line import assert_fails_in_one_line, dataloader, on_a_terminal
from tests.stores.test_manage import counts, fill


@pytest.fixture
async def url(tmp_path):
    url = f"sqlite:///{tmp_path}/my cache.db"
    await fill(url, "users", 1200)
    await fill(url, "user")
    return url


async def test_ls(url):
    result = await dataloader("store", "ls", url)
    assert (result.status, result.err) == (0, "")
    assert [line.split() for line in result.out.splitlines()] == [
        ["name", "entries", "bytes"],
        ["user", "3", "18"],
        ["users", "1,200", "7,200"],
    ]


async def test_ls_of_nothing_creates_nothing(tmp_path):
    assert await dataloader("store", "ls", "sqlite:///a.db", cwd=tmp_path) == (0, "", "no caches\n")
    assert list(tmp_path.iterdir()) == []


async def test_names_stay_text(url):
    await fill(url, "[red]\x1b[2J\n:smile:" + "x" * 200)
    shown = "[red]\\x1b[2J\\n:smile:" + "x" * 200
    assert shown in (await on_a_terminal("stdout", "store", "ls", url))[1]
    assert shown in (await dataloader("store", "rm", "--yes", url)).err


async def test_cp_and_mv(url, tmp_path):
    other = f"sqlite:///{tmp_path}/other.db"
    result = await dataloader("store", "cp", f"{url}#users", other)
    assert result == (0, "", "copied 1,200 entries of users\n")
    assert_fails_in_one_line(await dataloader("store", "mv", url, other), "give --overwrite")
    result, screen = await on_a_terminal("stderr", "store", "mv", "--overwrite", url, other)
    assert result.status == 0
    assert "1203/1203" in screen
    assert (await counts(url), await counts(other)) == ({}, {"user": 3, "users": 1200})


@pytest.mark.parametrize(("answer", "status"), [(b"Y\n", 0), (b"\n", 1), (b"\x04", 1)])
async def test_rm_asks(answer, status, url):
    keyboard, device = pty.openpty()
    os.write(keyboard, answer)
    result = await dataloader("store", "rm", f"{url}#user", stdin=device)
    os.close(keyboard)
    os.close(device)
    assert result.err.startswith("remove 3 entries of user? [y/N] ")
    assert result.status == status
    assert await counts(url) == {"users": 1200} | ({"user": 3} if status else {})


async def test_failures(url, tmp_path):
    (tmp_path / "notes.txt").write_text("not a database")
    for arguments, cause, status in [
        (["rm", url], "give --yes", 2),
        (["rm", f"{url}#usres"], "nothing to remove", 1),
        (["rm", "-y", f"{url}#"], "is empty", 2),
        (["ls", "redys://:hunter2@nowhere"], "sqlite://", 2),
        (["redys://:hunter2@nowhere"], "invalid choice", 2),
        (["cp", url, f"sqlite:///{tmp_path}/notes.txt"], "not a dataloader store", 1),
        (["mv", url, url], "are the same", 2),
    ]:
        with open(os.devnull) as no_terminal:
            result = await dataloader("store", *arguments, stdin=no_terminal)
        assert_fails_in_one_line(result, cause, status)
        assert "hunter2" not in result.err
    assert await counts(url) == {"user": 3, "users": 1200}


async def test_nothing_is_moved_into_the_commands_own_memory(url):
    assert_fails_in_one_line(await dataloader("store", "mv", url, " Memory://"), "memory://", 2)
    assert await counts(url) == {"user": 3, "users": 1200}


async def test_a_locked_store(url, tmp_path):
    with closing(sqlite3.connect(tmp_path / "my cache.db")) as blocker:
        blocker.execute("BEGIN IMMEDIATE")
        result = await dataloader("store", "rm", "-y", "--timeout", "0.2", url)
    assert_fails_in_one_line(result, "no answer in 0.2 s")
