import tracemalloc
from itertools import islice

import pytest

from dataloader_adapters.loadtest import Replay


@pytest.fixture
def replay(tmp_path):
    def replay(name, content, **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return Replay(tmp_path / name, **options)

    return replay


def first(replay, count):
    return [item for _, items, _ in islice(replay._requests(), count) for item in items]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "7\n8"),
        ("a.txt", "\ufeff\r\nUser ID\r\n 7 \r\n\r\n8\r\n"),
        ("a.txt", "7\r8\r"),
        ("a.csv", '"7"\n"8"\n'),
        ("a.csv", "7,\n8,\n,\n"),
        ("a.csv", "\ufeffname,ID\r\nAda,7\r\n,\r\nname,ID\r\nBob,8\r\n"),
        ("a.csv", "sep=;\nitem;note\n7;a,b\n8\n"),
        ("a.jsonl", "\ufeff7\r\n\r\n8\r\n"),
        ("a.log", '{"item": 7}\n{"item": 8, "by": "x"}\n'),
        ("a.log", '{ "item": 7 }\n{ "item": 8 }\n'),
        ("a.txt", '"id"\n"7"\n"8"\n'),
        ("a.txt", "id\n7\n\ufeffid\n8\n"),
        ("a.txt", "\f\n7\n8\n"),
        ("a.txt", "Weekly export\n\nUser ID\n7\n8\n"),
        ("a.csv", "Weekly export, March;\nBy;Ada\n;\nnote;item\na,b;7\n;8\n"),
        ("a.csv", "Top items\nMarch\nid\n7\n8\n"),
        ("a.txt", "Export by name\nuser_id\n7\n8\n"),
        ("a.csv", "id\n7.0\n8.0\n"),
        ("a.csv", "id;note\n7,00;a\n8,00;b\n"),
        ("a.csv", ",customer\n0,7\n1,8\n"),
        ("a.csv", ",0\n0,7\n1,8\n"),
        ("a.csv", ",Unnamed: 0,index,user_id\n0,0,0,7.0\n1,1,1,8.0\n"),
        ("a.csv", ",7\n,8\n"),
        ("a.jsonl", '{"index": 7}\n{"index": 8}\n'),
        ("a.csv", "time,index\n0,7\n1,8\n"),
        ("a.jsonl", '{"index": 0, "user": 7.0}\n{"index": 1, "user": 8.0}\n'),
    ],
)
def test_files_as_they_are_saved_give_the_same_items(replay, name, content):
    assert repr(first(replay(name, content), 3)) == "[7, 8, 7]"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "time,item\n0,7\n1.5,8\n"),
        ("a.txt", "Top items\ntime,item\n0,7\n1.5,8\n"),
        ("a.csv", "Export\n,time,user\n0,46085.123456,7\n1,46086.623456,8\n"),
        ("a.csv", "time,item\n2026/03/04 23:59:59,7\n2026/03/05 00:00:00.5,8\n"),
        ("a.csv", "time,item\n03/04/2026 10:00:00,7\n03/04/2026 10:00:01.5,8\n"),
        ("a.csv", "time,item\n12.03.2026 23:59:59,7\n13.03.2026 00:00:00.5,8\n"),
        ("a.csv", "time,item\n3/31/2026 11:59:59 PM,7\n4/1/2026 12:00:00.5 AM,8\n"),
        ("a.csv", 'time,item\n"Mar 4, 2026 10:00:00 CET",7\n"Mar 4, 2026 10:00:01.5 CET",8\n'),
        ("a.csv", "time,item\n14/Mar/2026:10:00:00 +0000,7\n14/Mar/2026:11:00:01.5 +0100,8\n"),
        ("a.txt", "Log\nuser,time\n7,14 March 2026 10:00:00\n8,14 March 2026 10:00:01.5\n"),
        ("a.csv", "time,item\n10:00:00,7\n10:00:01.5,8\n"),
        ("a.csv", "Item;Time (s)\n7;10\n8;11,5\n"),
        ("a.txt", "timestamp\tuser\n2024-01-01T00:00:00Z\t7\n2024-01-01 01:00:01.5+01:00\t8\n"),
        ("a.jsonl", '{"time": 1700000000.1, "item": 7}\n{"time": 1700000001.6, "items": [8]}\n'),
    ],
)
def test_traces(replay, name, content):
    assert list(replay(name, content)._trace()) == [(0, [7], False), (1.5, [8], False)]


@pytest.mark.parametrize(
    ("name", "content", "options", "items"),
    [
        ("a.txt", "ada\nb, c\n", {}, ["ada", "b, c"]),
        ("a.txt", "hello\nnext, time\nname, id\n", {}, ["hello", "next, time"]),
        ("a.csv", "apple\ntime\nbanana\n", {}, ["apple", "time"]),
        ("a.csv", "user_id\nada\nkey\nbob\n", {}, ["ada", "key"]),
        ("a.csv", "item,kind\nada,x\nbob,key\neve,5\n", {}, ["ada", "bob"]),
        ("a.txt", "hello\nuser name\n10:30 meeting\n", {}, ["hello", "user name"]),
        ("a.csv", "hello\napi key\nhttp://10.0.0.1:80/\n", {}, ["hello", "api key"]),
        ("a.txt", "apple\nkey\ntime\n", {}, ["apple", "key"]),
        (
            "a.csv",
            "reset password\nchange email\nweather\n",
            {},
            ["reset password", "change email"],
        ),
        ("a.csv", "Export\n\nitem\nada\nbob\n", {}, ["ada", "bob"]),
        ("a.csv", "Export\nwho,age\nada,1\nbob,2\n", {"column": "who"}, ["ada", "bob"]),
        ("a.txt", "7.0\n8.0\n", {"item_type": str}, ["7.0", "8.0"]),
        ("a.txt", "1.0\nbeta\n", {}, ["1.0", "beta"]),
        ("a.csv", ",name\n7,ada\n8,bob\n", {"column": ""}, [7, 8]),
        ("a.txt", "7\nx\n", {"item_type": str}, ["7", "x"]),
        ("a.txt", "007\n8\n", {"item_type": int}, [7, 8]),
        ("a.csv", "sku\n7\n8\n", {"column": "SKU"}, [7, 8]),
        ("a.jsonl", '7\n"7"\n', {}, [7, "7"]),
        ("a.jsonl", '7\n"7"\n', {"item_type": int}, [7, 7]),
        ("a.jsonl", '{"item": ["a", 1]}\n{"items": [2, 3]}', {}, [("a", 1), 2, 3]),
        ("a.txt", "1\n2\n3\n", {"items_per_request": 2}, [1, 2, 3, 1]),
    ],
)
def test_the_type_of_items(replay, name, content, options, items):
    assert first(replay(name, content, **options), 2) == items


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "\n \n", "holds no items"),
        ("a.txt", "7\n\nx\n", "line 3: 'x' is not a plain integer"),
        ("a.txt", "007\n008\n", "line 1: '007' may be a number or text"),
        ("a.txt", b"a\n\xe9\n", "line 2: this is not UTF-8"),
        ("a.txt", "7\n".encode("utf-16"), "line 1: this is not UTF-8"),
        ("a.txt", "0.1,7\n", "line 1: .* a header such as time,item"),
        ("a.txt", "user_id,age\nada,36\n", "line 1: cannot tell where the items are"),
        ("a.csv", "0.1,7\n", "line 1: cannot tell where the items are"),
        ("a.csv", "item\n1,234\n", "line 2: more columns"),
        ("a.csv", "ts,item\n0,7\n", "line 1: if 'ts' holds seconds"),
        ("a.csv", "time,item\n\n2,7\n1,8\n", "line 4: the time goes backwards"),
        ("a.csv", "time,item\n01/02/2024,7\n02/02/2024,8\n", "line 3: .* which number is the day"),
        ("a.csv", "time,item\n1:59:59 PST,7\n3:00:00 PDT,8\n", "line 3: .* a zone's name"),
        (
            "a.csv",
            "time,item\nSun Mar 8 01:59:59 PST 2026,7\nSun Mar 8 03:00:00 PDT 2026,8\n",
            "line 3: .* a zone's name",
        ),
        ("a.csv", "time,item\n0,7\n1700000000,8\n", "line 3: .* over a year"),
        ("a.csv", "time,item\n1:30,7\n", "line 2: the time '1:30' is neither"),
        ("a.csv", "time,item\n1500 ms,7\n", "line 2: the time '1500 ms' is neither"),
        ("a.csv", 'time,item\n"1,500",7\n', "line 2: the time '1,500' is neither"),
        ("a.csv", "time,item\n46085.41667,7\n46085.41670,8\n", "line 3: .* count of days"),
        ("a.csv", "time,item\n46085.4166666667,7\n46092.5,8\n", "line 3: .* count of days"),
        ("a.csv", "timestamp\n2026-03-14T10:00:00\n", "line 1: cannot tell where the items"),
        ("a.txt", "timestamp\n2026-03-14T10:00:00\n", "line 1: cannot tell where the items"),
        ("a.txt", "\f\n", "holds no items"),
        ("a.txt", "1.000\n2.000\n", "line 1: '1.000' may be a number or text"),
        ("a.csv", "id\n1.2345678901234568e+18\n", "line 2: .* may be a number or text"),
        ("a.jsonl", '{"item": NaN}', "line 1: the item is empty"),
        ("a.csv", "time,item\n1700000000000,7\n", "line 2: .* milliseconds"),
        ("a.csv", "time,item\n0,\n", "line 2: the item is empty"),
        ("a.csv", 'item\n"a\n', "line 2: not valid CSV"),
        ("a.jsonl", "7\n{\n", "line 2: not valid JSON"),
        ("a.jsonl", '{"time": 0, "item": 1}\n2\n', "line 2: only one of this and line 1"),
    ],
)
def test_a_fault_names_its_line(replay, name, content, message):
    with pytest.raises(ValueError, match=message):
        replay(name, content)


def trace(times):
    return "time,item\n" + "".join(f"{time},7\n" for time in times)


@pytest.mark.parametrize("decimals", range(2, 16))
@pytest.mark.parametrize("start", [0, 10 / 24, 46085 + 10 / 24])
@pytest.mark.parametrize("gap", [1, 1.5, 601])
def test_a_spreadsheets_days_never_pass_for_seconds_unsaid(replay, caplog, start, gap, decimals):
    content = trace(f"{start + step * gap / 86400:.{decimals}f}" for step in range(4))
    refusal = ""
    try:
        replay("a.csv", content)
    except ValueError as error:
        refusal = str(error)
    assert "count of days" in (refusal or caplog.text)
    assert refusal or decimals < 6 or gap == 1.5


@pytest.mark.parametrize(
    ("times", "is_in_doubt"),
    [
        ([0, 0.0005, 0.001], True),
        ([0.1, 0.2, 0.1 + 0.2], True),
        ([0.000123, 0.254871, 0.731902], True),
        ([36000.125, 36001.5, 36003], True),
        ([0, 0.416667, 1], False),
        ([1700000000.416667, 1700000000.416678], False),
    ],
)
def test_seconds_are_read_as_seconds(replay, caplog, times, is_in_doubt):
    assert replay("a.csv", trace(times)).duration == pytest.approx(times[-1] - times[0], abs=1e-6)
    assert bool(caplog.records) == is_in_doubt


@pytest.mark.parametrize("name", ["a.txt", "a.csv"])
def test_a_header_above_text_is_no_item(replay, name):
    for header in ["userId", "UserID", "user-id", "users.id", "uuid", "Email", "username", "SKU"]:
        assert first(replay(name, f"{header}\nada\nbob\n"), 3) == ["ada", "bob", "ada"]
    for item in ["david", "DAVID", "monkey", "key7"]:
        assert first(replay(name, f"{item}\nbob\n"), 2) == [item, "bob"]


def test_a_long_file_is_not_held_in_memory(tmp_path):
    (path := tmp_path / "a.txt").write_text("".join(f"{n}\n" for n in range(20_000)))
    tracemalloc.start()
    try:
        total = sum(items[0] for _, items, _ in islice(Replay(path)._requests(), 20_000))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert total == sum(range(20_000))
    assert peak < 600_000
