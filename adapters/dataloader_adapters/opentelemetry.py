"""An OpenTelemetry span for each call of a loader's callback."""

from contextvars import ContextVar
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from dataloader import BatchEvent, DataLoader

try:
    from opentelemetry import context, trace
except ImportError as error:
    raise ImportError(
        f"{__name__} needs an extra: pip install 'dataloader-engine[opentelemetry]'"
    ) from error

__all__ = ["instrument"]

Loader = TypeVar("Loader", bound=DataLoader[Any, Any])

_providers: WeakKeyDictionary[DataLoader[Any, Any], set[trace.TracerProvider | None]]
_providers = WeakKeyDictionary()


def instrument(loader: Loader, *, tracer_provider: trace.TracerProvider | None = None) -> Loader:
    """Trace the calls that start from now on, and return the loader. Repeating it changes nothing.

    The default provider is the global one, which may be set later.
    """
    if not isinstance(loader, DataLoader):
        raise TypeError(f"instrument takes a DataLoader, not {type(loader).__name__}")
    providers = _providers.setdefault(loader, set())
    if tracer_provider not in providers:
        loader.observe(_Spans(trace.get_tracer(__name__, tracer_provider=tracer_provider)))
        providers.add(tracer_provider)
    return loader


class _Spans:
    """Each call has a context of its own, which pairs its two events and is then thrown away."""

    def __init__(self, tracer: trace.Tracer) -> None:
        self._tracer = tracer
        self._span: ContextVar[trace.Span] = ContextVar("span")

    def __call__(self, event: BatchEvent) -> None:
        if event.outcome is None:
            self._start(event)
            return
        span = self._span.get()
        span.set_attribute("dataloader.outcome", event.outcome)
        if event.error_type is not None and event.outcome != "cancelled":
            # The type alone: an exception's message often quotes an item.
            span.set_attribute("error.type", _full_name(event.error_type))
            span.set_status(trace.StatusCode.ERROR)
        span.end()

    def _start(self, event: BatchEvent) -> None:
        span = self._tracer.start_span(
            f"dataloader {event.name}" if event.name else "dataloader",
            attributes={
                **({"dataloader.name": event.name} if event.name else {}),
                "dataloader.batch.size": event.size,
                "dataloader.attempt": event.attempt,
            },
        )
        self._span.set(span)
        # Never detached: a timeout is reported in a copy of the context, where that would fail.
        context.attach(trace.set_span_in_context(span))


def _full_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")
