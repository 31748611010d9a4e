"""The web application: interactive requests and a backfill share one loader."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse

from dataloader import Stats

from .model import Model, floats_of
from .vectors import vector_loader


def create_app(model: Model, store: str | None) -> FastAPI:
    vectors = vector_loader(model, store)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with vectors:
            yield

    app = FastAPI(title="Embeddings", lifespan=lifespan)

    @app.get("/embed")
    async def embed(text: str) -> JSONResponse:
        return JSONResponse(floats_of(await vectors.load(model.tokenize(text))))

    @app.post("/backfill")
    async def backfill(request: Request) -> dict[str, int]:
        """Embed each line of the body, giving way to `/embed`."""
        try:
            lines = (await request.body()).decode("utf-8-sig").splitlines()
        except UnicodeDecodeError:
            raise HTTPException(400, "send UTF-8, with one text on each line") from None
        texts = (model.tokenize(line) for line in lines if line.strip())
        async with aclosing(vectors.stream(texts, ahead=256, background=True)) as arrivals:
            return {"embedded": sum([1 async for _ in arrivals])}

    @app.get("/stats")
    async def stats() -> Stats:
        return vectors.stats()

    return app
