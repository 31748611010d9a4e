"""The second level of the cache, which processes share: its protocol, and managing it."""

from dataloader.stores.manage import copy, invalidate, list_caches, move, remove
from dataloader.stores.protocol import CacheInfo, Entry, Lease, Store
from dataloader.stores.registry import register

__all__ = [
    "CacheInfo",
    "Entry",
    "Lease",
    "Store",
    "copy",
    "invalidate",
    "list_caches",
    "move",
    "register",
    "remove",
]
