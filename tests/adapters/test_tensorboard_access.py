"""Reaching the server: pasted URLs, credentials, redirects, and each way of failing."""

import traceback

import aiohttp
import pytest
from aiohttp import web
from yarl import URL

from dataloader_adapters.tensorboard import TensorBoard, TensorBoardError
from dataloader_adapters.tensorboard._address import parse_address
from dataloader_adapters.tensorboard._proxy import proxy_for

from .proxy import Proxy
from .tensorboard_logs import LONG, WIDE

SECRET = "s3cret"


@pytest.mark.parametrize(
    "pasted",
    [
        "http://{}/team/tb",
        "{}/team/tb/",
        "  HTTP://{}/team/tb/?darkMode=true#scalars&regexInput=a/b?c\n",
        "TensorBoard 2.22.0 at http://{}/team/tb/ (Press CTRL+C to quit)\n",
        "http://{}/team/tb/ (Press CTRL+C to quit)",
        "http://{}/team/tb/index.html#timeseries",
        "http://{}/team/tb/experiment/123/",
        "http://{}/team/tb/data/plugin/scalars/scalars?run=a&tag=b",
    ],
)
async def test_a_url_works_as_pasted(configured_tensorboard, pasted):
    async with TensorBoard(pasted.format(configured_tensorboard.split("/")[2])) as board:
        assert len(await board.scalars.load(LONG)) == 1100
        assert board.scalars.stats().multiplexing


@pytest.mark.parametrize(
    ("pasted", "root"),
    [
        ("localhost:6006", "http://localhost:6006"),
        ("<http://localhost:6006/>", "http://localhost:6006"),
        ("'http://me:pw@localhost:6006/?token=t'", "http://localhost:6006"),
        ("\ufeff\u201clocalhost:6006\u201d\u200b\r\n", "http://localhost:6006"),
        ("http:6006", "http://http:6006"),
        ("my_box.b\xfccher.test:6006", "http://my_box.xn--bcher-kva.test:6006"),
        ("[::1]:6006/#scalars", "http://[::1]:6006"),
        ("localhost/?next=http://localhost/", "http://localhost"),
        ("https://me:pw@localhost/user/a%2Fb c/?token=t", "https://localhost/user/a%2Fb%20c"),
    ],
)
def test_the_root_keeps_the_prefix_and_no_secret(pasted, root):
    assert str(parse_address(pasted)) == root


@pytest.mark.parametrize(
    ("pasted", "cause"),
    [
        ("", "no host"),
        ("6006", "localhost:6006"),
        ("./logs", "not a folder"),
        ("file:///logs", "not a folder"),
        (f"http:/me:{SECRET}@localhost:6006", "mistyped"),
        (f"https//me:{SECRET}@localhost:6006", "mistyped"),
        (f"at http://me:{SECRET}@localhost:6006", "mistyped"),
        ("(localhost):6006", "no host"),
        (f"ftp://localhost/?token={SECRET}", "not ftp://"),
        (f"localhost:port/?token={SECRET}", "host or port"),
        (f"http://me:{SECRET}@localhost:99999", "host or port"),
        (f"localhost:6006/?token={SECRET}%0Ax", "line break"),
    ],
)
def test_a_bad_url_is_refused_without_being_repeated(pasted, cause):
    with pytest.raises(ValueError, match=cause) as caught:
        TensorBoard(pasted)
    assert SECRET not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("headers", [{"X-Key": f"{SECRET}\r\nHost: x"}, {f"token {SECRET}": "x"}])
def test_a_bad_header_is_refused_without_being_repeated(unserved_url, headers):
    with pytest.raises(ValueError, match="header") as caught:
        TensorBoard(unserved_url, headers=headers)
    assert SECRET not in str(caught.value)


async def like_jupyter(request):
    """Let a POST pass with the token, or with an XSRF header that matches the cookie."""
    xsrf = request.cookies.get("_xsrf")
    if (
        request.method == "POST"
        and request.headers.get("Authorization") != f"token {SECRET}"
        and not (xsrf and request.headers.get("X-XSRFToken") == xsrf)
    ):
        return web.Response(status=403, text="'_xsrf' argument missing from POST")
    if request.path.endswith("/tags"):
        return web.json_response({}, headers={"Set-Cookie": "_xsrf=2|ab|cd; Path=/"})


@pytest.mark.parametrize(
    ("query", "headers"),
    [
        (f"?token={SECRET}", None),
        ("", {"Authorization": f"token {SECRET}"}),
        ("?token=outdated", {"AUTHORIZATION": f"token {SECRET}"}),
        ("", {"Cookie": "theme=dark; _xsrf=2|ef|01"}),
        ("", {"Cookie": "_xsrf=abc", "X-XSRFToken": "abc"}),
    ],
)
async def test_a_token_or_xsrf_cookie_lets_the_post_through(proxy, query, headers):
    proxy.intercept = like_jupyter
    async with TensorBoard(proxy.url + query, headers=headers) as board:
        await board.scalars.load_many(WIDE[:3])
    assert proxy.series_requests() == {"POST": 1}


@pytest.mark.parametrize("headers", [None, {"Cookie": "_xsrf=older"}])
async def test_an_xsrf_cookie_that_the_server_sets_is_repeated(proxy, headers):
    proxy.intercept = like_jupyter
    async with TensorBoard(proxy.url, headers=headers) as board:
        await board.tags()
        await board.scalars.load_many(WIDE[:3])
    assert proxy.series_requests() == {"POST": 1}


async def test_a_user_and_password_in_the_url_are_sent(proxy):
    async with TensorBoard(proxy.url.replace("//", "//me:p%40ss@")) as board:
        await board.tags()
    assert proxy.seen[0].headers["Authorization"] == "Basic bWU6cEBzcw=="


async def test_a_redirect_to_the_same_route_keeps_the_post(proxy):
    async def moved(request):
        if request.path.startswith("/old/"):
            return web.Response(status=301, headers={"Location": request.raw_path[4:]})

    proxy.intercept = moved
    async with TensorBoard(f"{proxy.url}/old") as board:
        assert len(await board.scalars.load(LONG)) == 1000
    assert proxy.series_requests() == {"POST": 2}


async def test_credentials_do_not_follow_a_redirect_to_another_server(proxy, tensorboard):
    async with Proxy(tensorboard) as other:
        proxy.answer(307, headers={"Location": f"{other.url}/tb/data/plugin/scalars/tags"})
        async with TensorBoard(proxy.url, headers={"X-Key": SECRET}) as board:
            with pytest.raises(TensorBoardError, match=f"use {other.url}/tb$"):
                await board.tags()
    assert other.seen == []


@pytest.mark.parametrize("multiplex", [None, False])
@pytest.mark.parametrize(
    ("status", "response", "cause"),
    [
        (200, {"text": f"\n<!DOCTYPE html><p>Wrong token {SECRET}"}, "login page"),
        (302, {"headers": {"Location": f"/login?token={SECRET}"}}, "login page"),
        (302, {}, "loop"),
        (401, {"text": SECRET}, "401 Unauthorized: the token"),
        (403, {"text": SECRET}, "403 Forbidden: the token"),
        (500, {"text": SECRET}, "500 Internal Server Error"),
        (200, {"text": '{"special": [[1.5, 2'}, "not TensorBoard's"),
        (200, {"text": '{"special": "fine"}'}, "not TensorBoard's"),
    ],
)
async def test_a_wrong_answer_names_its_cause_and_is_not_kept(
    proxy, multiplex, status, response, cause
):
    proxy.answer(status, **response)
    async with TensorBoard(f"{proxy.url}?token={SECRET}", multiplex=multiplex) as board:
        with pytest.raises(TensorBoardError, match=cause) as caught:
            await board.scalars.load(LONG)
        proxy.intercept = None
        assert len(await board.scalars.load(LONG)) == 1000
    assert SECRET not in "".join(traceback.format_exception(caught.value))


async def test_a_wrong_prefix_is_not_a_missing_series(configured_tensorboard):
    async with TensorBoard(configured_tensorboard.removesuffix("tb/")) as board:
        with pytest.raises(TensorBoardError, match="path prefix"):
            await board.tags()
        with pytest.raises(TensorBoardError, match="path prefix"):
            await board.scalars.load(LONG)


async def test_a_server_that_is_down_is_an_os_error_too(unserved_url):
    async with TensorBoard(unserved_url) as board:
        with pytest.raises(TensorBoardError, match="cannot connect") as caught:
            await board.scalars.load(LONG)
    assert isinstance(caught.value, OSError)


async def test_a_silent_server_times_out(silent_url):
    async with (
        aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(sock_read=0.05)) as session,
        TensorBoard(silent_url, session=session) as board,
    ):
        with pytest.raises(TensorBoardError, match="did not answer in time"):
            await board.scalars.load(LONG)


async def test_a_dropped_connection_is_named(proxy):
    async def hang_up(request):
        request.transport.close()
        return web.Response()

    proxy.intercept = hang_up
    async with TensorBoard(proxy.url) as board:
        with pytest.raises(TensorBoardError, match="broke off"):
            await board.scalars.load(LONG)


async def test_https_to_a_plain_server_suggests_http(proxy):
    async with TensorBoard(proxy.url.replace("http:", "https:")) as board:
        with pytest.raises(TensorBoardError, match="use http://"):
            await board.tags()


@pytest.mark.parametrize("scheme", ["http://", ""])
async def test_the_environments_proxy_is_used(proxy, unserved_url, monkeypatch, scheme):
    monkeypatch.setenv("http_proxy", proxy.url.replace("http://", f"{scheme}me:p%40ss@"))
    async with TensorBoard(f"{unserved_url}?token=t") as board:
        assert len(await board.scalars.load(LONG)) == 1000
    [seen] = proxy.seen
    assert seen.headers["Proxy-Authorization"] == "Basic bWU6cEBzcw=="
    assert seen.headers["Authorization"] == "token t"


@pytest.mark.parametrize("exempt", ["*", "other, 127.0.0.1", "127.0.0.1:{port}"])
async def test_no_proxy_goes_past_it(proxy, unserved_url, monkeypatch, exempt):
    monkeypatch.setenv("http_proxy", unserved_url)
    monkeypatch.setenv("no_proxy", exempt.format(port=proxy.url.rpartition(":")[2]))
    async with TensorBoard(proxy.url) as board:
        assert "special" in await board.tags()


@pytest.mark.parametrize(
    ("host", "is_direct"),
    [("10.1.2.3", True), ("[fd00::7]", True), ("11.1.2.3", False), ("tb.example", False)],
)
def test_no_proxy_may_name_networks(monkeypatch, host, is_direct):
    monkeypatch.setenv("http_proxy", "proxy.example:3128")
    monkeypatch.setenv("no_proxy", ".internal, 10.0.0.1/8,,bad/99,fd00::/8")
    assert (proxy_for(URL(f"http://{host}:6006")) is None) == is_direct


@pytest.mark.parametrize("proxy_url", ["proxy.example:3128", "socks5://proxy.example"])
def test_a_proxy_elsewhere_is_not_asked_for_this_machine(monkeypatch, proxy_url):
    monkeypatch.setenv("http_proxy", proxy_url)
    monkeypatch.setenv("no_proxy", "")
    for host in ["localhost", "tb.localhost", "127.0.0.1", "127.0.1.1", "[::1]", "0.0.0.0"]:
        assert proxy_for(URL(f"http://{host}:6006")) is None


def test_a_proxy_elsewhere_is_asked_for_other_machines(monkeypatch):
    monkeypatch.setenv("http_proxy", "proxy.example:3128")
    monkeypatch.setenv("no_proxy", "")
    assert proxy_for(URL("http://localhost.example")) == URL("http://proxy.example:3128")


async def test_a_given_session_keeps_its_own_way(proxy, unserved_url, monkeypatch):
    monkeypatch.setenv("http_proxy", unserved_url)
    async with aiohttp.ClientSession() as session, TensorBoard(proxy.url, session=session) as board:
        assert "special" in await board.tags()


async def test_a_proxy_that_fails_is_named_without_its_password(proxy, unserved_url, monkeypatch):
    monkeypatch.setenv("http_proxy", unserved_url.replace("//", f"//me:{SECRET}@"))
    async with TensorBoard(proxy.url) as board:
        with pytest.raises(TensorBoardError, match=f"through the proxy {unserved_url}") as caught:
            await board.tags()
    assert SECRET not in "".join(traceback.format_exception(caught.value))

    monkeypatch.setenv("http_proxy", unserved_url.replace("http", "socks5"))
    with pytest.raises(ValueError, match="http_proxy must be an HTTP proxy"):
        TensorBoard(proxy.url)


async def test_a_refused_tunnel_is_named(proxy, unserved_url, monkeypatch):
    proxy.answer(407)
    monkeypatch.setenv("https_proxy", proxy.url)
    async with TensorBoard(unserved_url.replace("http", "https")) as board:
        with pytest.raises(TensorBoardError, match="the proxy answered 407"):
            await board.tags()
