"""What a Redis URL says. No message here quotes a part that could belong to a password."""

import re
from dataclasses import dataclass, field, replace
from typing import Any, Final, NamedTuple
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

DEFAULT_PORT: Final = 6379
DEFAULT_SENTINEL_PORT: Final = 26379
DEFAULT_MAX_CONNECTIONS: Final = 16

_SCHEMES: Final = ("redis", "rediss", "redis+sentinel", "redis+cluster")
# The driver has more, but they would add its own timeouts and retries, or turn bytes into text.
_OPTIONS: Final = (
    "client_name",
    "db",
    "max_connections",
    "password",
    "sentinel_password",
    "sentinel_username",
    "ssl",
    "ssl_ca_certs",
    "ssl_cert_reqs",
    "ssl_certfile",
    "ssl_check_hostname",
    "ssl_keyfile",
    "username",
)
_ESCAPING: Final = "in a password, write / as %2F, ? as %3F, # as %23, [ as %5B and ] as %5D"


class Endpoint(NamedTuple):
    host: str
    port: int


@dataclass(frozen=True)
class Address:
    endpoints: list[Endpoint]
    """The server, some nodes of the cluster, or the sentinels."""
    service: str | None
    """The name by which the sentinels know the primary."""
    db: int
    cluster: bool
    tls: bool
    max_connections: int
    options: dict[str, Any] = field(repr=False)
    """Credentials and TLS settings, by the driver's names."""
    sentinel_options: dict[str, Any] = field(repr=False)

    def at(self, endpoint: Endpoint) -> "Address":
        """One server, reached with the same settings."""
        return replace(self, endpoints=[endpoint], service=None, cluster=False)


def parse_address(url: str) -> Address:
    try:
        parts, endpoints = _split(url.strip())
    except ValueError:
        parts = None  # raised below, so that the error that quotes the URL is not its context
    if parts is None:
        raise ValueError(f"the host or the port is not valid ({_ESCAPING})")
    if parts.scheme not in _SCHEMES:
        raise ValueError(f"a Redis URL starts with one of {', '.join(f'{s}://' for s in _SCHEMES)}")
    options: dict[str, Any] = dict(parse_qsl(parts.query, keep_blank_values=True))
    unknown = sorted(options.keys() - _OPTIONS)
    if "@" in parts.path + parts.fragment or (unknown and "@" in parts.query):
        raise ValueError(f"there is an @ after the host ({_ESCAPING})")
    if unknown:
        raise ValueError(f"{unknown[0]!r} is not an option; the options are {', '.join(_OPTIONS)}")
    if parts.fragment:
        raise ValueError("a store's own URL has no #name")
    if parts.username:
        options["username"] = unquote(parts.username)
    if parts.password:
        options["password"] = unquote(parts.password)

    cluster, path, service = parts.scheme == "redis+cluster", parts.path.strip("/"), None
    credentials = {
        name: options.pop(f"sentinel_{name}")
        for name in ("username", "password")
        if f"sentinel_{name}" in options
    }
    if parts.scheme == "redis+sentinel":
        service, _, path = path.partition("/")
        if not (service := unquote(service)):
            raise ValueError("name the service, as in redis+sentinel://host:26379/mymaster")
    elif credentials:
        raise ValueError("the sentinel_ options are for redis+sentinel://")
    elif len(endpoints) > 1 and not cluster:
        raise ValueError("several hosts are for redis+sentinel:// or redis+cluster://")
    db = _take_database(path, options)
    if cluster and db:
        raise ValueError("a cluster has only database 0")
    size = _number("max_connections", options.pop("max_connections", DEFAULT_MAX_CONNECTIONS), 1)
    tls = _take_tls(parts.scheme, options)
    for_sentinels = {k: v for k, v in options.items() if k.startswith("ssl_")} | credentials
    return Address(endpoints, service, db, cluster, tls, size, options, for_sentinels)


def _split(url: str) -> tuple[SplitResult, list[Endpoint]]:
    """`urlsplit` takes one host, so a list of them is cut out first."""
    found = re.fullmatch(r"([^/]*//(?:[^/?#]*@)?)([^/?#]*)(.*)", url, re.DOTALL)
    start, hosts, rest = found.groups() if found else (url, "", "")
    each = [urlsplit(f"{start}{host.strip()}{rest}") for host in hosts.split(",")]
    if len(each) > 1 and not all(parts.hostname for parts in each):
        raise ValueError("a host is missing")
    usual = DEFAULT_SENTINEL_PORT if each[0].scheme == "redis+sentinel" else DEFAULT_PORT
    return each[0], [
        Endpoint(unquote(p.hostname or "localhost"), usual if p.port is None else p.port)
        for p in each
    ]


def _take_database(path: str, options: dict[str, Any]) -> int:
    numbers = {_number("the database", text, 0) for text in (path, options.pop("db", "")) if text}
    if len(numbers) > 1:
        raise ValueError("the path and db= name different databases")
    return numbers.pop() if numbers else 0


def _take_tls(scheme: str, options: dict[str, Any]) -> bool:
    tls = _flag("ssl", options.pop("ssl")) if "ssl" in options else scheme == "rediss"
    if not tls and scheme == "rediss":
        raise ValueError("rediss:// always uses TLS: leave out ssl=")
    if not tls and any(name.startswith("ssl_") for name in options):
        raise ValueError("the ssl_ options need TLS: use rediss://, or else ssl=true")
    if "ssl_check_hostname" in options:
        options["ssl_check_hostname"] = _flag("ssl_check_hostname", options["ssl_check_hostname"])
    if "ssl_cert_reqs" in options:
        options["ssl_cert_reqs"] = options["ssl_cert_reqs"].lower().removeprefix("cert_")
        if options["ssl_cert_reqs"] not in ("none", "optional", "required"):
            raise ValueError("ssl_cert_reqs must be none, optional or required")
    if tls:  # version 5 of the driver would accept any host's certificate
        options.setdefault("ssl_check_hostname", options.get("ssl_cert_reqs") != "none")
    return tls


def _number(what: str, text: object, least: int) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", str(text)) or int(str(text)) < least:
        raise ValueError(f"{what} must be a whole number, {least} or more")
    return int(str(text))


def _flag(name: str, text: str) -> bool:
    if text.lower() not in ("true", "yes", "1", "false", "no", "0"):
        raise ValueError(f"{name} must be true or false")
    return text.lower() in ("true", "yes", "1")
