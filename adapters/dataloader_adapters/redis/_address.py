"""What a Redis URL says. No message here quotes a part that could belong to a password."""

import re
from dataclasses import dataclass, field
from typing import Any, Final
from urllib.parse import parse_qsl, unquote, urlsplit

DEFAULT_PORT: Final = 6379
DEFAULT_MAX_CONNECTIONS: Final = 16

_SCHEMES: Final = ("redis", "rediss", "redis+cluster")
# The driver has more, but they would add its own timeouts and retries, or turn bytes into text.
_OPTIONS: Final = (
    "client_name",
    "db",
    "max_connections",
    "password",
    "ssl",
    "ssl_ca_certs",
    "ssl_cert_reqs",
    "ssl_certfile",
    "ssl_check_hostname",
    "ssl_keyfile",
    "username",
)
_ESCAPING: Final = "in a password, write / as %2F, ? as %3F, # as %23, [ as %5B and ] as %5D"


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    db: int
    cluster: bool
    tls: bool
    max_connections: int
    options: dict[str, Any] = field(repr=False)
    """Credentials and TLS settings, by the driver's names."""


def parse_address(url: str) -> Address:
    try:
        parts = urlsplit(url.strip())
        port = DEFAULT_PORT if parts.port is None else parts.port
    except ValueError:
        parts = None  # raised below, so that the error that quotes the URL is not its context
    if parts is None:
        raise ValueError(f"the host or the port is not valid ({_ESCAPING})")
    if parts.scheme not in _SCHEMES:
        raise ValueError("a Redis URL starts with redis://, rediss:// or redis+cluster://")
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

    cluster = parts.scheme == "redis+cluster"
    db = _take_database(parts.path.strip("/"), options)
    if cluster and db:
        raise ValueError("a cluster has only database 0")
    size = _number("max_connections", options.pop("max_connections", DEFAULT_MAX_CONNECTIONS), 1)
    tls = _take_tls(parts.scheme, options)
    return Address(unquote(parts.hostname or "localhost"), port, db, cluster, tls, size, options)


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
        raise ValueError("the ssl_ options need TLS: use rediss://, or ssl=true for a cluster")
    if "ssl_check_hostname" in options:
        options["ssl_check_hostname"] = _flag("ssl_check_hostname", options["ssl_check_hostname"])
    if "ssl_cert_reqs" in options:
        options["ssl_cert_reqs"] = options["ssl_cert_reqs"].lower().removeprefix("cert_")
        if options["ssl_cert_reqs"] not in ("none", "optional", "required"):
            raise ValueError("ssl_cert_reqs must be none, optional or required")
    return tls


def _number(what: str, text: object, least: int) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", str(text)) or int(str(text)) < least:
        raise ValueError(f"{what} must be a whole number, {least} or more")
    return int(str(text))


def _flag(name: str, text: str) -> bool:
    if text.lower() not in ("true", "yes", "1", "false", "no", "0"):
        raise ValueError(f"{name} must be true or false")
    return text.lower() in ("true", "yes", "1")
