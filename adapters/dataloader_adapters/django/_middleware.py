"""A scope for each request, whichever kind of server and view it meets.

Any server may meet either kind of view, and a middleware cannot know which before the request has
passed it. So the scope is entered with a plain `with` in the request's thread, and is told to
serve that request's event loop too.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import Context, ContextVar, copy_context
from typing import Any

from asgiref.sync import async_to_sync, iscoroutinefunction, sync_to_async
from django.http import HttpRequest, HttpResponseBase, StreamingHttpResponse
from django.utils.decorators import sync_and_async_middleware

from dataloader_adapters.scope import Loaders
from dataloader_adapters.scope._closing import close_together
from dataloader_adapters.scope._factories import check_factory, enter_without_loop
from dataloader_adapters.scope._life import LoopSide

_Factory = Callable[[HttpRequest], AbstractContextManager[Loaders]]


def django_middleware(factory: _Factory) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A middleware that runs each request, to the end of its response, inside `factory(request)`.

    Assign the result to a name in a module, and list that name in `MIDDLEWARE`. The factory runs
    in the request's thread, so it may use the ORM and `request.user`.
    """
    check_factory(factory)
    current: ContextVar[_Visit] = ContextVar("dataloader_django_visit")

    def note_view(request: HttpRequest, view: Callable[..., Any], *arguments: Any) -> None:
        """An async view cannot await a load that its threads make, so those are refused."""
        current.get().loop_side.exclusive = iscoroutinefunction(view)

    async def note_view_async(*arguments: Any) -> None:
        note_view(*arguments)

    @sync_and_async_middleware
    def middleware(get_response: Callable[..., Any]) -> Callable[..., Any]:
        def serve(request: HttpRequest) -> HttpResponseBase:
            visit = _Visit(current)
            try:
                visit.open(factory, request)
                with visit.inside():
                    response: HttpResponseBase = get_response(request)
            except BaseException as error:
                visit.close(error)
                raise
            if not _stream_inside(visit, request, response):
                visit.close()
            return response

        async def serve_async(request: HttpRequest) -> HttpResponseBase:
            visit = _Visit(current)
            try:
                await sync_to_async(visit.open)(factory, request)
                with visit.inside():
                    response: HttpResponseBase = await get_response(request)
            except BaseException as error:
                await visit.aclose(error)
                raise
            if not _stream_inside(visit, request, response):
                await visit.aclose()
            return response

        is_async = iscoroutinefunction(get_response)
        chosen: Any = serve_async if is_async else serve
        chosen.process_view = note_view_async if is_async else note_view
        return chosen  # type: ignore[no-any-return]

    return middleware


class _Visit:
    """One request's scope. It is opened and closed in the request's thread."""

    def __init__(self, current: ContextVar[_Visit]) -> None:
        self._current = current
        self._stack = ExitStack()
        # Its own, as a variable must be reset in the context that set it, and asgiref makes a
        # new one for each visit to the thread.
        self._context = Context()
        self._variables: dict[ContextVar[Any], Any] = {}
        self.loop_side = LoopSide()

    def open(self, factory: _Factory, request: HttpRequest) -> None:
        outside, self._context = copy_context(), copy_context()
        scope = self._context.run(lambda: enter_without_loop(self._stack, factory(request)))
        scope._loaders_life.loop_side = self.loop_side
        self._variables = {
            variable: value
            for variable, value in self._context.items()
            if variable not in outside or outside[variable] is not value
        }

    @contextmanager
    def inside(self) -> Iterator[None]:
        """Apply what entering did to the context variables, which makes the scope current."""
        tokens = [variable.set(value) for variable, value in self._variables.items()]
        tokens.append(self._current.set(self))
        try:
            yield
        finally:
            self.loop_side.exclusive = False  # the view has returned
            for token in tokens:
                token.var.reset(token)

    def close(self, error: BaseException | None = None) -> None:
        try:
            if self.loop_side.loaders:
                async_to_sync(close_together)(self.loop_side.loaders)
        finally:
            self._leave(error)

    async def aclose(self, error: BaseException | None = None) -> None:
        """Cancelling cuts only the wait short, once the request's thread has begun to close."""
        try:
            await close_together(self.loop_side.loaders)
        finally:
            await sync_to_async(self._leave)(error)

    def _leave(self, error: BaseException | None) -> None:
        details = (None, None, None) if error is None else (type(error), error, error.__traceback__)
        self._context.run(self._stack.__exit__, *details)


def _stream_inside(visit: _Visit, request: HttpRequest, response: HttpResponseBase) -> bool:
    """True if the content is yet to be made. Closing the response then ends the visit."""
    # A file needs no loaders, and wrapping it would keep the server from sending it directly.
    if not isinstance(response, StreamingHttpResponse) or getattr(response, "file_to_stream", None):
        return False
    stream = _AsyncStream if response.is_async else _Stream
    response.streaming_content = stream(visit, response.streaming_content)
    # An earlier middleware may drop this response. Django closes the request with the one it sends.
    closing = ExitStack()
    closing.callback(request.close)
    closing.callback(visit.close)
    request.close = closing.close  # type: ignore[method-assign]
    return True


class _Content:
    """Not a generator, whose `finally` would not run if it was closed before its first chunk."""

    def __init__(self, visit: _Visit, chunks: Any) -> None:
        self._visit = visit
        self._chunks = chunks
        self.close = visit.close


class _Stream(_Content, Iterator[bytes]):
    def __next__(self) -> bytes:
        with self._visit.inside():
            return next(self._chunks)  # type: ignore[no-any-return]


class _AsyncStream(_Content, AsyncIterator[bytes]):
    async def __anext__(self) -> bytes:
        with self._visit.inside():
            return await anext(self._chunks)  # type: ignore[no-any-return]
