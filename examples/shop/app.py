"""The web application: one session for each request, and a count of what it sends."""

from collections.abc import AsyncIterator

from fastapi import FastAPI
from sqlalchemy import event
from sqlalchemy.ext.asyncio import AsyncEngine
from strawberry.fastapi import GraphQLRouter

from dataloader_adapters.sqlalchemy import SharedSession

from .lookups import WithLoaders, WithoutLoaders
from .schema import Context, schema


def create_app(engine: AsyncEngine) -> FastAPI:
    async def context(loaders: bool = True) -> AsyncIterator[Context]:
        async with (
            engine.connect() as connection,
            SharedSession(connection, expire_on_commit=False) as session,
        ):
            made = Context(session, WithLoaders() if loaders else WithoutLoaders(session))

            @event.listens_for(connection.sync_connection, "before_cursor_execute", named=True)
            def record(statement: str, **details: object) -> None:
                made.statements.append(statement)

            yield made

    app = FastAPI(title="Shop")
    router = GraphQLRouter[Context, None](schema, context_getter=context)  # type: ignore[arg-type]
    app.include_router(router, prefix="/graphql")
    return app
