"""Which release is installed, and which of its two cores is running."""

from importlib.metadata import version

import dataloader


def describe_version() -> str:
    core = "compiled core" if dataloader.COMPILED else "pure Python"
    return f"dataloader {version('dataloader-engine')} ({core})"
