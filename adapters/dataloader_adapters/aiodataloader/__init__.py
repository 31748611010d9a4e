"""aiodataloader's interface on this engine: change the import, and nothing else."""

import dataloader  # noqa: F401  # First, as it decides whether the modules here load compiled.
from dataloader_adapters.aiodataloader._loader import DataLoader

__all__ = ["DataLoader"]
