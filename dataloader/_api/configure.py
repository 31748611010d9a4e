"""Checks the options that a loader is given, and puts them in the form that the engine reads."""

import difflib
from math import inf
from typing import Any, Final

from dataloader._api.options import OPTIONS
from dataloader._base.settings import Settings
from dataloader.stores.registry import check_url
from dataloader.stores.urls import split_name

_WithDefaults: Final = type(
    "Settings", (Settings,), {name: option.default for name, option in OPTIONS.items()}
)
DEFAULTS: Final[Settings] = _WithDefaults()

# A plain tuple is unpacked several times faster than a named one.
_OPTIONS: Final = {name: (option.default, option.check) for name, option in OPTIONS.items()}

# An option, one that it makes no sense without, and why.
_NEEDS: Final = {
    "stale_while_revalidate": ("ttl", "a ttl: it is how long past that a value is still served"),
    "stale_if_error": ("ttl", "a ttl: it is how long past that a value is still served"),
    "max_batch_weight": ("weight", "weight=, a function from an item to a number"),
    "max_cache_bytes": ("sizeof", "sizeof=, a function from a value to its size in bytes"),
}


def configure(given: dict[str, Any]) -> Settings:
    chosen: dict[str, Any] = {}
    for name, value in given.items():
        option = _OPTIONS.get(name)
        if option is None:
            raise _no_such_option(name)
        default, check = option
        if value is not None or default is not None:
            checked = check(name, value)
            if value is not default:
                chosen[name] = value if checked is None else checked
    for name in chosen:
        if (
            name in _NEEDS
            and chosen[name] != OPTIONS[name].default
            and _NEEDS[name][0] not in chosen
        ):
            raise ValueError(f"{name} needs {_NEEDS[name][1]}")
    if "store" in chosen:
        _complete_store(chosen)
    if "ttl" in chosen:
        chosen.setdefault("missing_ttl", chosen["ttl"])
    for name in ("ttl", "missing_ttl", "timeout"):  # what never ends needs no timer or clock
        if name in chosen and chosen[name] == inf:
            del chosen[name]
    if "rate" in chosen and chosen["rate"].weight not in (None, inf):
        _cut_batches_to_span(chosen, chosen["rate"].weight)
    settings: Settings = _WithDefaults()
    settings.__dict__ = chosen
    return settings


def _no_such_option(name: str) -> TypeError:
    close = difflib.get_close_matches(name, OPTIONS, n=1)
    hint = f": did you mean {close[0]!r}?" if close else ""
    return TypeError(f"DataLoader has no option {name!r}{hint}")


def _cut_batches_to_span(chosen: dict[str, Any], most: float) -> None:
    if "weight" in chosen:
        chosen["max_batch_weight"] = min(chosen.get("max_batch_weight", inf), most)
    else:
        size = chosen.get("max_batch_size", DEFAULTS.max_batch_size)
        chosen["max_batch_size"] = max(1, min(size, int(most)))


def _complete_store(chosen: dict[str, Any]) -> None:
    name = chosen.get("name")
    if not name:
        raise ValueError("store needs a name, which keeps this loader's entries from any other's")
    if "ttl" not in chosen:
        raise ValueError(
            "store needs a ttl, which bounds the harm of an invalidation that never arrives: "
            "give seconds, or math.inf"
        )
    if isinstance(chosen["store"], str):
        chosen["store"], named = split_name(chosen["store"])
        if named not in (None, name):
            raise ValueError(f"the store's URL names {named!r}, but name is {name!r}")
        check_url(chosen["store"])
