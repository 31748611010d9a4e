"""What the cache gives or holds in place of a value.

A compiled module keeps what it imports in C variables, which it cannot do for what it exports.
"""

from typing import Final

ABSENT: Final = object()
"""No entry."""
NOT_FOUND: Final = object()
"""The entry of a missing item when there is no `on_missing` value to hold."""
