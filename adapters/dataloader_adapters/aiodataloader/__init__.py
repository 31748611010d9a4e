"""aiodataloader's interface on this engine: change the import, and nothing else."""

from dataloader_adapters.aiodataloader._loader import DataLoader

__all__ = ["DataLoader"]
