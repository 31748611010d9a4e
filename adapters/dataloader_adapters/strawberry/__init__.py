"""An executor that batches, and a scope for each operation, for Strawberry."""

try:
    import strawberry  # noqa: F401
except ImportError as error:
    raise ImportError(
        f"{__name__} needs an extra: pip install 'dataloader-engine[strawberry]'"
    ) from error

from dataloader_adapters.strawberry._executor import BatchingExecutor
from dataloader_adapters.strawberry._extension import loaders_extension

__all__ = ["BatchingExecutor", "loaders_extension"]
