"""The loader in front of the model."""

import math

from dataloader import DataLoader, Emit

from .model import NAME, Model, Tokens

# A request may have to wait for a running call, so calls are kept short. A GPU would want more.
BATCH_TOKENS = 128


def vector_loader(model: Model, store: str | None) -> DataLoader[Tokens, bytes]:
    """An item is a text's tokens, so texts that the model cannot tell apart share a vector."""

    def embed(texts: list[Tokens], emit: Emit[Tokens, bytes]) -> None:
        emit.many(zip(texts, model.embed(texts), strict=True))

    return DataLoader(
        embed,  # a plain function, so it runs in a worker thread
        name="embeddings",
        weight=len,
        max_batch_weight=BATCH_TOKENS,
        # A batch is padded to its longest text, so only texts of like length share one.
        group_by=lambda tokens: (len(tokens) // 16).bit_length(),
        # The model spreads one call over the cores. The next batch fills meanwhile.
        max_concurrency=1,
        sizeof=len,
        max_cache_bytes=64 * 2**20,
        eviction="s3fifo",
        store=store,
        version=NAME,
        ttl=math.inf,
    )
