"""Put a loader under a steady load, and measure what it holds."""

from ._driver import run
from ._replay import Replay
from ._report import Report, Thresholds
from ._search import Capacity, find_max_rate
from ._workload import Workload

__all__ = ["Capacity", "Replay", "Report", "Thresholds", "Workload", "find_max_rate", "run"]
