"""A bad option for a metered source, or for the cache's bounds, is refused by name."""

import math

import pytest

from dataloader import Breaker, DataLoader, Rate
from tests.engine.kit import Source


async def is_async(argument):
    pass


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"max_batch_weight": 5}, ValueError, "max_batch_weight needs weight"),
        ({"max_batch_weight": 5, "weight": None}, ValueError, "max_batch_weight needs weight"),
        ({"max_batch_weight": 0, "weight": len}, ValueError, "max_batch_weight"),
        ({"max_batch_weight": math.nan, "weight": len}, ValueError, "max_batch_weight"),
        ({"max_batch_weight": "5", "weight": len}, TypeError, "max_batch_weight"),
        ({"weight": 1}, TypeError, "weight"),
        ({"weight": is_async}, TypeError, "weight"),
        ({"rate": 10}, TypeError, "rate"),
        ({"rate": Rate}, TypeError, "rate"),
        ({"max_retry_after": -1}, ValueError, "max_retry_after"),
        ({"max_retry_after": None}, TypeError, "max_retry_after"),
        ({"breaker": True}, TypeError, "breaker"),
        ({"split_on": "ValueError"}, TypeError, "split_on"),
        ({"split_on": ValueError()}, TypeError, "split_on"),
        ({"split_on": KeyboardInterrupt}, TypeError, "split_on"),
        ({"split_on": is_async}, TypeError, "split_on"),
        ({"max_cache_bytes": 5}, ValueError, "max_cache_bytes needs sizeof"),
        ({"max_cache_bytes": 0}, ValueError, "max_cache_bytes needs sizeof"),
        ({"max_cache_bytes": -1, "sizeof": len}, ValueError, "max_cache_bytes"),
        ({"max_cache_bytes": "1 GB", "sizeof": len}, TypeError, "max_cache_bytes"),
        ({"sizeof": 8}, TypeError, "sizeof"),
        ({"eviction": "lfu"}, ValueError, "eviction must be 'lru' or 's3fifo'"),
        ({"eviction": None}, TypeError, "eviction"),
    ],
)
def test_of_a_loader(options, error, words):
    with pytest.raises(error, match=words):
        DataLoader(Source(), **options)


@pytest.mark.parametrize(
    ("kind", "options", "error", "words"),
    [
        (Rate, {}, ValueError, "calls, weight or both"),
        (Rate, {"calls": 0}, ValueError, "calls"),
        (Rate, {"calls": 0.5}, TypeError, "calls"),
        (Rate, {"weight": 0}, ValueError, "weight"),
        (Rate, {"weight": math.nan}, ValueError, "weight"),
        (Rate, {"calls": 1, "per": 0}, ValueError, "per"),
        (Rate, {"calls": 1, "per": math.inf}, ValueError, "per"),
        (Rate, {"calls": 1, "per": "minute"}, TypeError, "per"),
        (Breaker, {"failures": 0}, ValueError, "failures"),
        (Breaker, {"failures": 0.5}, TypeError, "failures"),
        (Breaker, {"reset": -1}, ValueError, "reset"),
        (Breaker, {"reset": math.inf}, ValueError, "reset"),
    ],
)
def test_of_a_rate_or_a_breaker(kind, options, error, words):
    with pytest.raises(error, match=words):
        kind(**options)
