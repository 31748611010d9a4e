"""The proxy that `http_proxy`, `https_proxy` and `no_proxy` choose for a server.

aiohttp's `trust_env` would also send the passwords in `~/.netrc`, in place of the URL's token.
"""

from ipaddress import ip_address, ip_network
from urllib.request import getproxies, proxy_bypass

from yarl import URL


def proxy_for(server: URL) -> URL | None:
    """Raises `ValueError` without repeating the variable, which may hold a password."""
    proxies = getproxies()
    text = proxies.get(server.scheme, "").strip()
    host = server.raw_host or ""
    if not text or proxy_bypass(host) or proxy_bypass(f"{host}:{server.port}"):
        return None
    if any(_is_in_network(host, entry) for entry in proxies.get("no", "").split(",")):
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


def _is_in_network(host: str, network: str) -> bool:
    """urllib compares only names, but a cluster's `no_proxy` lists networks, as 10.0.0.0/8."""
    try:
        return ip_address(host) in ip_network(network.strip(), strict=False)
    except ValueError:
        return False


def _is_this_machine(host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return host.rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified
