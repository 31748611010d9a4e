"""The proxy that `http_proxy`, `https_proxy` and `no_proxy` choose for a server.

aiohttp's `trust_env` would also send the passwords in `~/.netrc`, in place of the URL's token.
"""

from ipaddress import ip_address
from urllib.request import getproxies, proxy_bypass

from yarl import URL


def proxy_for(server: URL) -> URL | None:
    """Raises `ValueError` without repeating the variable, which may hold a password."""
    text = getproxies().get(server.scheme, "").strip()
    host = server.raw_host or ""
    if not text or proxy_bypass(host) or proxy_bypass(f"{host}:{server.port}"):
        return None
    try:
        proxy = URL(text if "://" in text else f"http://{text}")
    except ValueError:
        proxy = URL()
    if _is_this_machine(host) and not _is_this_machine(proxy.raw_host or ""):
        return None  # to a proxy elsewhere, `localhost` would mean its own machine
    if proxy.scheme not in ("http", "https") or not proxy.host:
        raise ValueError(
            f"{server.scheme}_proxy must be an HTTP proxy, such as http://proxy:3128:"
            f" mend it, or add {host} to no_proxy"
        )
    return proxy


def _is_this_machine(host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return host.rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified
