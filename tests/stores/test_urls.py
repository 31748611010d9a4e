"""A password never shows, however it was typed."""

from urllib.parse import quote, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dataloader.stores.urls import redact, scrub, split_name


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("redis://:pw@host:1/0#users", "redis://:***@host:1/0#users"),
        ("redis://me:p@s/s?@host", "redis://me:***@host"),
        ("redis://token@host", "redis://***@host"),
        ("redis:///:pw@host", "redis://***@host"),
        ("redis:/:pw@host", "redis:***@host"),
        ("me:pw@host", "me:***@host"),
        ("rediss://host?db=1&ssl_password=a&b&x=2", "rediss://host?db=1&ssl_password=***&x=2"),
        ("redis://host:1?password=a@b", "redis://host:***"),
        ("redis://:@host", "redis://:@host"),
        ("sqlite:////home/me@work/a.db", "sqlite:////home/me@work/a.db"),
    ],
)
def test_redact(url, shown):
    assert redact(url) == shown


passwords = st.lists(st.sampled_from(["Zq", "77", "Ж", *"/?#@:&%+[]\\' "]), min_size=1).map("".join)


@settings(derandomize=True, max_examples=500, deadline=None)
@given(passwords, st.sampled_from(["", "me"]), st.booleans(), st.sampled_from(["", "#users"]))
def test_no_part_of_a_password_shows(password, user, escaped, name):
    url = f"redis://{user}:{quote(password, safe='') if escaped else password}@host:1/0{name}"
    shown = [redact(url)]
    try:
        base, found = split_name(url)
    except ValueError as error:
        shown.append(str(error))
    else:
        assert (base, found) == (url.removesuffix(name), name[1:] or None)
        try:
            parts = urlsplit(base)
            message = f"cannot reach {parts.hostname}:{parts.port}"
        except ValueError as error:
            message = str(error)
        shown.append(scrub(f"{message}, sent {password!r} or {password.encode()}", base))
    assert not [text for text in shown for part in ("zq", "77", "ж") if part in text.lower()]


def test_scrub_leaves_other_text_alone():
    assert scrub("a: b/c", "redis://:@host") == "a: b/c"
    assert scrub("cannot use /me@work/a.db", "sqlite:////me@work/a.db").endswith("/me@work/a.db")
    assert scrub("bad port 'a'", "redis://:a/b@host") == "bad port '***'"


@pytest.mark.parametrize(
    ("url", "parts"),
    [
        (" memory://#a%23b\n", ("memory://", "a#b")),
        ("sqlite:///a.db#me@work", ("sqlite:///a.db", "me@work")),
        ("redis://host:1#me%40work", ("redis://host:1", "me@work")),
        ("redis://host", ("redis://host", None)),
    ],
)
def test_split_name(url, parts):
    assert split_name(url) == parts
