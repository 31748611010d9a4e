"""The driver and the search, on a loop whose clock jumps to the next timer."""

import asyncio
import selectors
import tracemalloc
from collections import Counter
from itertools import chain, islice, repeat

import aiodataloader
import pytest
import strawberry.dataloader

from dataloader import DataLoader
from dataloader_adapters.loadtest import Replay, Thresholds, Workload, find_max_rate, run
from dataloader_adapters.loadtest._recorder import Durations
from dataloader_adapters.loadtest._source import simulated_loader

ALL_NEW = Workload(population=10**12, zipf=0)


class VirtualLoop(asyncio.SelectorEventLoop):
    now = 0.0

    def __init__(self):
        loop = self

        class Selector(selectors.DefaultSelector):
            def select(self, timeout=None):
                loop.now += timeout
                return []

        super().__init__(Selector())

    def time(self):
        return self.now


def virtually(coroutine):
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        return runner.run(coroutine)


class Plain:
    def __init__(self, load_many):
        self.load_many = load_many


def never(items):
    return asyncio.get_running_loop().create_future()


def about(value):
    return pytest.approx(value, rel=0.01)


def test_a_steady_run_is_counted_exactly():
    workload = Workload(population=1, items_per_request=4)
    report = virtually(run(simulated_loader(0.025, 16, 0, 0), workload, rate=100, duration=1))
    assert (report.requests, report.items, report.errors, report.throughput) == (100, 400, 0, 100)
    assert (report.calls, report.calls_saved, report.batch_sizes) == (1, 399, {1: 1})
    assert report.hit_ratio == 0.97
    assert (report.latency.p50, report.latency.max) == (0, about(0.025))
    assert sum(interval.requests for interval in report.timeline) == 100
    assert not report.driver.fell_behind


def test_a_stall_of_the_loop_is_charged_to_every_request_that_it_delayed():
    async def load_many(items):
        loop = asyncio.get_running_loop()
        if 4.995 < loop.now < 5.005:
            loop.now += 1

    report = virtually(run(Plain(load_many), ALL_NEW, rate=100, duration=10))
    assert (report.requests, report.errors) == (1000, 0)
    assert (report.latency.p99, report.latency.max) == (about(0.9), about(1))
    assert report.driver.fell_behind


@pytest.mark.parametrize("peer", [aiodataloader.DataLoader, strawberry.dataloader.DataLoader])
def test_other_loaders_are_driven_too(peer):
    async def fetch(items):
        await asyncio.sleep(0.02)
        return items

    async def main():
        workload = Workload(zipf=0, invalidations=0.2)
        return await run(peer(fetch), workload, rate=100, duration=2)

    report = virtually(main())
    assert (report.requests, report.errors, report.latency.p50) == (200, 0, about(0.02))
    assert 20 < report.invalidations < 60
    assert (report.hit_ratio, report.calls, report.batch_sizes) == (None, None, None)


def test_a_target_that_never_answers_is_bounded_and_counts_in_the_tail():
    sent = []
    target = Plain(lambda items: sent.append(never(items)) or sent[-1])
    report = virtually(run(target, ALL_NEW, rate=100, duration=2, grace=3, max_in_flight=50))
    assert report.errors_by_type == {"(dropped)": 150, "(unanswered)": 50}
    assert [future.cancelled() for future in sent] == [True] * 50
    assert report.latency.max == about(5)
    assert Thresholds(max_p99=60).breaches(report) == ["p99 is unknown: 200 of 200 got no answer"]


def test_stopping_reports_what_is_waiting():
    async def main():
        stop = asyncio.Event()
        asyncio.get_running_loop().call_later(1.995, stop.set)
        return await run(Plain(never), ALL_NEW, rate=100, duration=3600, stop=stop)

    report = virtually(main())
    assert (report.interrupted, report.errors_by_type) == (True, {"(unanswered)": 200})
    assert (report.duration, report.latency.max) == (about(2), about(2.5))


def test_stopping_a_healthy_loader_shows_no_errors():
    async def main():
        stop = asyncio.Event()
        asyncio.get_running_loop().call_later(1.995, stop.set)
        target = Plain(lambda items: asyncio.sleep(0.2))
        return await run(target, ALL_NEW, rate=100, duration=3600, stop=stop)

    report = virtually(main())
    assert (report.interrupted, report.requests, report.errors) == (True, 200, 0)
    assert (report.duration, report.latency.max) == (about(2), about(0.2))


def test_a_rate_beyond_the_driver_ends_on_time_and_says_so():
    async def load_many(items):
        asyncio.get_running_loop().now += 1

    report = virtually(run(Plain(load_many), ALL_NEW, rate=10**8, duration=10, grace=0))
    assert report.requests == 10**9
    assert report.errors_by_type["(unsent)"] > 0.99 * 10**9
    assert report.driver.fell_behind


def test_errors_are_counted_by_type_whether_raised_at_the_call_or_later():
    async def fail(items, emit):
        await asyncio.sleep(10)
        raise KeyError

    loader = DataLoader(fail, max_pending=3)
    report = virtually(run(loader, ALL_NEW, rate=10, duration=1, grace=20))
    assert report.errors_by_type == {"Overloaded": 7, "KeyError": 3}
    assert Thresholds(max_error_rate=1).breaches(report) == []
    assert Thresholds(max_error_rate=0).breaches(report) == ["the error rate is 1, over 0"]


def test_the_warmup_is_not_measured():
    loader = simulated_loader(0.1, 1, 0, 0)
    report = virtually(run(loader, Workload(population=1), rate=100, duration=1, warmup=1))
    assert (report.requests, report.hit_ratio, report.calls, report.latency.max) == (100, 1, 0, 0)


def test_a_trace_keeps_its_times_unless_given_a_rate(tmp_path):
    (path := tmp_path / "trace.csv").write_text("time,item\n100,1\n100.5,2\n100.5,3\n103,4\n")
    seen = []

    async def load_many(items):
        seen.append((round(asyncio.get_running_loop().time(), 6), *items))

    assert virtually(run(Plain(load_many), Replay(path))).requests == 4
    assert seen == [(0, 1), (0.5, 2), (0.5, 3), (3, 4)]
    seen.clear()
    virtually(run(Plain(load_many), Replay(path), rate=1, duration=5))
    assert seen == [(0, 1), (1, 2), (2, 3), (3, 4), (4, 1)]


@pytest.mark.parametrize("start_rate", [10, 400])
def test_the_search_finds_what_the_source_can_bear(start_rate):
    def factory():
        return simulated_loader(0.02, 2, 0, 0, max_batch_size=1)

    thresholds = Thresholds(max_p99=0.03)
    found = virtually(
        find_max_rate(factory, ALL_NEW, thresholds, duration=2, start_rate=start_rate)
    )
    assert 95 <= found.rate <= 101
    assert found.rate < found.failed.rate <= found.rate * 1.05


def test_failing_quickly_holds_no_rate():
    async def factory():
        return simulated_loader(0, 1, 1, 0)

    thresholds = Thresholds(max_p99=1)
    found = virtually(find_max_rate(factory, ALL_NEW, thresholds, duration=1, start_rate=4))
    assert (found.rate, found.held) == (0, None)
    assert [trial.rate for trial in found.trials] == [4, 4, 2, 2, 1, 1]


def test_one_unlucky_trial_does_not_end_the_search():
    latencies = chain([1], repeat(0.02))

    def factory():
        return simulated_loader(next(latencies), 2, 0, 0, max_batch_size=1)

    thresholds = Thresholds(max_p99=0.03)
    found = virtually(find_max_rate(factory, ALL_NEW, thresholds, duration=2, start_rate=10))
    assert [trial.rate for trial in found.trials[:3]] == [10, 10, 20]
    assert 95 <= found.rate <= 101


def test_the_calls_saved_are_told_apart():
    async def main():
        workload = Workload(population=50, zipf=0, items_per_request=5)
        async with simulated_loader(0.025, 16, 0, 0) as loader:
            return await run(loader, workload, rate=100, duration=1)

    report = virtually(main())
    saved = report.calls_saved_by
    assert (saved.cache, saved.store, saved.batching) == (450, 0, 50 - report.calls)
    assert saved.cache + saved.batching == report.calls_saved


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError


@pytest.mark.parametrize(
    ("error", "sample"),
    [
        (OSError("no pg://me:p@ss@db/x?key=k here"), "no pg://db/x here"),
        (OSError("x" * 1000), "x" * 197 + "..."),
        (Unprintable(), ""),
    ],
)
def test_each_type_of_error_keeps_one_message(error, sample):
    errors = chain([error], repeat(type(error)("later")))

    async def load_many(items):
        raise next(errors)

    report = virtually(run(Plain(load_many), ALL_NEW, rate=10, duration=1))
    assert report.error_samples == {type(error).__name__: sample}


def test_memory_does_not_grow_with_the_requests():
    async def load_many(items):
        await asyncio.sleep(0.01)

    held = {}

    def progress(seconds, requests, errors):
        held[int(seconds)] = tracemalloc.get_traced_memory()[0]
        if seconds > 5.5:
            tracemalloc.stop()

    tracemalloc.start()
    try:
        virtually(run(Plain(load_many), ALL_NEW, rate=1000, duration=6, progress=progress))
    finally:
        tracemalloc.stop()
    assert held[4] - held[0] < 4000 * 4


def test_a_stall_beyond_the_histogram_still_counts():
    durations = Durations(3)
    durations.add(1e12)
    assert (len(durations), durations.at([50])) == (1, [365 * 24 * 3600])


@pytest.mark.parametrize("exponent", [0, 0.7, 1, 2])
def test_items_follow_the_distribution(exponent):
    workload = Workload(population=5, zipf=exponent, items_per_request=40_000)
    counts = Counter(next(workload._requests())[1])
    total = sum(k**-exponent for k in range(1, 6))
    expected = {k: k**-exponent / total for k in range(1, 6)}
    assert {k: n / 40_000 for k, n in counts.items()} == pytest.approx(expected, abs=0.008)


def test_the_seed_alone_decides_the_items():
    def items(**options):
        return [items for _, items, _ in islice(Workload(**options)._requests(), 50)]

    assert items(seed=1) == items(seed=1, invalidations=0.5) != items(seed=2)


@pytest.mark.parametrize("name", ["rate", "duration", "warmup", "grace"])
@pytest.mark.parametrize("value", [-1, float("nan"), float("inf")])
def test_a_bad_number_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        virtually(run(Plain(never), ALL_NEW, **{"rate": 1, "duration": 1, name: value}))
