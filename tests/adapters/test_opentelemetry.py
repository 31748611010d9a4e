import asyncio

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from dataloader import DataLoader, Retry
from dataloader_adapters.opentelemetry import instrument


class Tracing:
    def __init__(self):
        exporter = InMemorySpanExporter()
        self.provider = TracerProvider(shutdown_on_exit=False)
        self.provider.add_span_processor(SimpleSpanProcessor(exporter))
        self.span = self.provider.get_tracer("test").start_as_current_span
        self.finished = exporter.get_finished_spans

    def loader(self, callback, **options):
        return instrument(DataLoader(callback, **options), tracer_provider=self.provider)


@pytest.fixture
def tracing(caplog):
    yield Tracing()
    # The SDK and the engine only log a misused span or context.
    assert [each for each in caplog.get_records("call") if each.name != "asyncio"] == []


async def echo(items, emit):
    emit.many(zip(items, items, strict=True))


async def test_a_span_for_each_call(tracing):
    loader = tracing.loader(echo, name="users")
    assert instrument(loader, tracer_provider=tracing.provider) is loader
    async with loader:
        await loader.load_many(range(70))
        await loader.load(1)
    common = {"dataloader.name": "users", "dataloader.attempt": 1, "dataloader.outcome": "ok"}
    assert [(span.name, dict(span.attributes)) for span in tracing.finished()] == [
        ("dataloader users", {**common, "dataloader.batch.size": size}) for size in (64, 6)
    ]


@pytest.mark.parametrize("in_thread", [False, True])
async def test_overlapping_calls_nest_between_the_request_and_their_queries(tracing, in_thread):
    def query(items, emit):
        with tracing.span(f"query {len(items)}"):
            emit.many(zip(items, items, strict=True))

    both_running = asyncio.Barrier(2)

    async def overlap(items, emit):
        await both_running.wait()
        query(items, emit)

    with tracing.span("request") as request:
        loader = tracing.loader(query if in_thread else overlap, max_batch_size=2)
    with tracing.span("caller") as caller:
        async with loader:
            await loader.load_many([1, 2, 3])
        assert trace.get_current_span() is caller
    by_name = {span.name: span for span in tracing.finished()}
    calls = [span for span in tracing.finished() if span.name == "dataloader"]
    assert len(calls) == 2
    for call in calls:
        assert call.parent == request.get_span_context()
        assert by_name[f"query {call.attributes['dataloader.batch.size']}"].parent == call.context


async def test_each_failed_attempt_is_a_span_without_its_item(tracing):
    async def fail(items, emit):
        raise ConnectionError(items)

    async with tracing.loader(fail, retry=Retry(attempts=2, backoff=0)) as loader:
        await loader.load_many(["s3cret"], return_exceptions=True)
    assert [span.attributes["dataloader.attempt"] for span in tracing.finished()] == [1, 2]
    for span in tracing.finished():
        assert (span.parent, span.status.status_code) == (None, trace.StatusCode.ERROR)
        assert span.attributes["error.type"] == "ConnectionError"
        assert "s3cret" not in span.to_json()


@pytest.mark.parametrize(
    ("timeout", "outcome", "status"), [(0.001, "timeout", "ERROR"), (None, "cancelled", "UNSET")]
)
async def test_an_interrupted_call_ends_its_span(tracing, timeout, outcome, status):
    started = asyncio.Event()

    async def hang(items, emit):
        started.set()
        await asyncio.Event().wait()

    async with tracing.loader(hang, timeout=timeout) as loader:
        loading = asyncio.gather(loader.load(1), return_exceptions=True)
        await (loading if timeout else started.wait())
    await loading
    [span] = tracing.finished()
    assert span.attributes["dataloader.outcome"] == outcome
    assert span.status.status_code.name == status
