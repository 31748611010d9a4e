"""Every option is checked at construction, and the error names it."""

import math
from datetime import timedelta

import pytest

from dataloader import DataLoader, Limiter, LoaderOptions, Retry

COUNTS = ["max_batch_size", "max_concurrency", "max_pending", "max_cache_size"]
FUNCTIONS = ["group_by", "key", "on_missing", "request_one"]
LIFETIMES = ["ttl", "missing_ttl"]
WINDOWS = ["stale_while_revalidate", "stale_if_error"]
WRONG_TYPES = {
    **{name: [None, "8", 2.0, math.inf, True] for name in COUNTS},
    **{name: ["id", 0] for name in FUNCTIONS},
    "name": [1, b"users"],
    "batch_window": [None, "1", True],
    "multiplex": [0, "off"],
    "cancel_abandoned": [None, 1],
    "context": [{}],
    **{name: ["1", True, timedelta(seconds=1)] for name in [*LIFETIMES, "timeout"]},
    **{name: [None, "1", True] for name in WINDOWS},
    "retry": [3, True, Retry],
    "observers": [None, print, "print", [None]],
}
WRONG_VALUES = {
    **{name: [0, -1] for name in COUNTS},
    "max_cache_size": [-1],
    "batch_window": [-0.1, math.nan, math.inf],
    **{name: [-1, -math.inf, math.nan] for name in LIFETIMES + WINDOWS},
    "timeout": [0, -1, math.nan],
}


@pytest.mark.parametrize(("error", "table"), [(TypeError, WRONG_TYPES), (ValueError, WRONG_VALUES)])
def test_a_bad_option_is_named(source, error, table):
    for name, values in table.items():
        for value in values:
            with pytest.raises(error, match=f"{name} must"):
                DataLoader(source, **{"ttl": 1, name: value})


@pytest.mark.parametrize("name", LoaderOptions.__annotations__)
def test_every_option_is_checked(source, name):
    with pytest.raises(TypeError, match=f"^{name} must"):
        DataLoader(source, **{name: object()})


@pytest.mark.parametrize("name", ["key", "group_by", "on_missing"])
def test_an_async_function_is_refused_where_nothing_would_await_it(source, name):
    async def function(item):
        return item

    with pytest.raises(TypeError, match=name):
        DataLoader(source, **{name: function})


async def test_the_least_values_and_none_are_accepted(open_loader, source):
    unset = dict.fromkeys([*FUNCTIONS, "name", "multiplex", "context"])
    unset |= dict.fromkeys([*LIFETIMES, "timeout", "retry"])
    least = {**dict.fromkeys(COUNTS, 1), "max_cache_size": 0, "batch_window": 0.0}
    least |= {**dict.fromkeys(WINDOWS, 0), "observers": []}
    loader = await open_loader(source, **unset, **least)
    assert await loader.load(1) == "v1"


def test_an_unknown_option_gets_a_suggestion(source):
    with pytest.raises(TypeError, match=r"'batch_size'.*'max_batch_size'"):
        DataLoader(source, batch_size=8)


def test_options_are_keyword_only(source):
    with pytest.raises(TypeError, match="positional"):
        DataLoader(source, "users")


def test_the_callback_must_be_callable():
    with pytest.raises(TypeError, match="request_data"):
        DataLoader(None)


@pytest.mark.parametrize(("limit", "error"), [(0, ValueError), (1.0, TypeError), (None, TypeError)])
def test_a_limiter_needs_a_positive_int(limit, error):
    with pytest.raises(error, match="Limiter"):
        Limiter(limit)


def test_the_name_is_in_the_repr(source):
    assert "'users'" in repr(DataLoader(source, name="users"))


@pytest.mark.parametrize("name", WINDOWS)
@pytest.mark.parametrize("others", [{}, {"ttl": None}, {"missing_ttl": 5}])
def test_a_stale_window_needs_a_ttl(source, name, others):
    with pytest.raises(ValueError, match=f"{name} needs a ttl"):
        DataLoader(source, **{name: 5}, **others)


async def _async_function(argument):
    return True


@pytest.mark.parametrize(
    ("name", "error", "values"),
    [
        ("attempts", ValueError, [0, -1]),
        ("attempts", TypeError, [None, 2.0, True]),
        ("backoff", ValueError, [-1, math.nan, math.inf]),
        ("backoff", TypeError, [None, "1"]),
        ("max_backoff", ValueError, [-1, math.nan, math.inf]),
        ("on", TypeError, [None, "OSError", OSError(), int, [OSError, 1], _async_function]),
        ("on", TypeError, [KeyboardInterrupt]),
    ],
)
def test_a_bad_argument_of_retry_is_named(name, error, values):
    for value in values:
        with pytest.raises(error, match=f"Retry's {name} must"):
            Retry(**{name: value})


def test_an_observer_must_be_a_plain_function(source):
    with pytest.raises(TypeError, match="observers"):
        DataLoader(source, observers=[_async_function])
    for observer in (_async_function, None):
        with pytest.raises(TypeError, match="observer"):
            DataLoader(source).observe(observer)
