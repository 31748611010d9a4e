"""The kinds of source, and the loader that runs a lookup on each."""

from abc import ABC, abstractmethod
from typing import Any, TypeAlias

from sqlalchemy import Dialect
from sqlalchemy.exc import TimeoutError as PoolTimeout
from sqlalchemy.ext.asyncio import AsyncSession, async_scoped_session, async_sessionmaker
from sqlalchemy.orm import Mapper, Session, scoped_session

from dataloader import DataLoader, Emit
from dataloader_adapters._refusing import RowLoader
from dataloader_adapters.sqlalchemy._clearing import clear_with_transactions
from dataloader_adapters.sqlalchemy._loader import AsyncRowLoader, GuardedLoader, SessionLoader
from dataloader_adapters.sqlalchemy._lookups import Lookup
from dataloader_adapters.sqlalchemy._shared_session import SharedSession
from dataloader_adapters.sqlalchemy._sharing import Sharing, uninterrupted

Source: TypeAlias = (
    AsyncSession
    | async_sessionmaker[Any]
    | async_scoped_session[Any]
    | Session
    | scoped_session[Any]
)


class Database(ABC):
    """A source, as the loaders of one model see it."""

    holds_objects = True

    def __init__(self, mapper: Mapper[Any]) -> None:
        self._mapper = mapper
        self._dialect: Dialect | None = None

    def dialect(self) -> Dialect:
        if self._dialect is None:
            self._dialect = self._sync_session().get_bind(self._mapper).dialect
        return self._dialect

    @abstractmethod
    def loader(self, lookup: Lookup, options: dict[str, Any]) -> DataLoader[Any, Any]: ...

    @abstractmethod
    def _sync_session(self) -> Session: ...


def database(source: Source, mapper: Mapper[Any], options: dict[str, Any]) -> Database:
    if isinstance(source, async_sessionmaker):
        return _SessionPerBatch(source, mapper)
    # Now, as a batch runs in a task of its own, for which the registry has another session.
    session = source() if isinstance(source, (async_scoped_session, scoped_session)) else source
    if not isinstance(session, (AsyncSession, Session)):
        raise TypeError(
            "source must be an AsyncSession, a Session, a scoped session or an "
            f"async_sessionmaker, not {type(source).__name__}"
        )
    if options.get("store") is not None:
        raise ValueError(
            f"store= cannot be used with a live {type(session).__name__}, as it would share "
            "uncommitted rows: pass an async_sessionmaker"
        )
    if isinstance(session, AsyncSession):
        return _LiveAsyncSession(session, mapper)
    return _LivePlainSession(session, mapper)


class _SessionPerBatch(Database):
    holds_objects = False

    def __init__(self, sessions: async_sessionmaker[AsyncSession], mapper: Mapper[Any]) -> None:
        super().__init__(mapper)
        self._sessions = sessions

    def _sync_session(self) -> Session:
        return self._sessions().sync_session

    def loader(self, lookup: Lookup, options: dict[str, Any]) -> DataLoader[Any, Any]:
        async def request_data(items: list[Any], emit: Emit[Any, Any]) -> None:
            if asked := lookup.settle_unsendable(items, emit):
                lookup.answer(asked, await uninterrupted(self._fetch(lookup, asked)), emit)

        return AsyncRowLoader(request_data, lookup.identity, options)

    async def _fetch(self, lookup: Lookup, asked: list[Any]) -> list[Any]:
        try:
            async with self._sessions() as session:
                return await session.run_sync(lookup.fetch, asked)
        except PoolTimeout as error:
            error.add_note(
                "This loader takes a connection for each batch. If requests hold the pool's "
                "connections while they wait for it, none comes free: give the loader's "
                "sessionmaker its own engine."
            )
            raise


class _LiveAsyncSession(Database):
    def __init__(self, session: AsyncSession, mapper: Mapper[Any]) -> None:
        super().__init__(mapper)
        self._session = session

    def _sync_session(self) -> Session:
        return self._session.sync_session

    def loader(self, lookup: Lookup, options: dict[str, Any]) -> DataLoader[Any, Any]:
        session, sharing = self._session, Sharing.of(self._session)

        async def request_data(items: list[Any], emit: Emit[Any, Any]) -> None:
            if asked := lookup.settle_unsendable(items, emit):
                found = await sharing.run_whole(lambda: session.run_sync(lookup.fetch, asked))
                lookup.answer(asked, found, emit)

        kind = SessionLoader if isinstance(session, SharedSession) else GuardedLoader
        loader = kind(request_data, lookup, sharing, options)
        clear_with_transactions(loader, session.sync_session)
        return loader


class _LivePlainSession(Database):
    def __init__(self, session: Session, mapper: Mapper[Any]) -> None:
        super().__init__(mapper)
        self._session = session

    def _sync_session(self) -> Session:
        return self._session

    def loader(self, lookup: Lookup, options: dict[str, Any]) -> DataLoader[Any, Any]:
        session = self._session

        # Async, as an event loop would run a plain function in threads, and a Session allows one.
        async def request_data(items: list[Any], emit: Emit[Any, Any]) -> None:
            if asked := lookup.settle_unsendable(items, emit):
                lookup.answer(asked, lookup.fetch(session, asked), emit)

        loader = RowLoader(request_data, lookup.identity, options)
        clear_with_transactions(loader, session)
        return loader
