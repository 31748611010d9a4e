from collections.abc import Callable
from typing import TypeVar

_Function = TypeVar("_Function")

def Method(function: _Function, quick: Callable[..., object], /) -> _Function: ...
