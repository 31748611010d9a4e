"""The store behind `redis://`, `rediss://`, `redis+sentinel://` and `redis+cluster://`."""

try:
    import redis.asyncio  # noqa: F401
except ImportError as error:
    raise ImportError(
        f"{__name__} needs an extra: pip install 'dataloader-engine[redis]'"
    ) from error

from dataloader_adapters.redis._store import RedisStore

__all__ = ["RedisStore"]
