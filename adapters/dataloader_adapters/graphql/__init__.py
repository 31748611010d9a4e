"""An executor that batches, and the rules for clearing loaders, for servers on graphql-core."""

try:
    import graphql  # noqa: F401
except ImportError as error:
    raise ImportError(
        f"{__name__} needs an extra: pip install 'dataloader-engine[graphql]'"
    ) from error

from dataloader_adapters.graphql._clearing import mutation_middleware, per_event
from dataloader_adapters.graphql._executor import BatchingExecutor

__all__ = ["BatchingExecutor", "mutation_middleware", "per_event"]
