"""The second level of the cache, which processes share: its protocol, and managing it."""

from dataloader.stores.protocol import CacheInfo, Entry, Lease, Store
from dataloader.stores.registry import register

__all__ = ["CacheInfo", "Entry", "Lease", "Store", "register"]
