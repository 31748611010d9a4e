"""Calling one function for many values, where any call may fail or set a context variable."""

from collections.abc import Callable, Iterable
from contextvars import Context, copy_context
from gc import get_referents
from itertools import chain, cycle, pairwise, repeat
from operator import is_
from typing import Any


class Raised:
    """Stands in a column for the value of a call that failed."""

    __slots__ = ("error",)

    def __init__(self, error: Exception) -> None:
        self.error = error


# These are loops, not `map`, which would take a callee's StopIteration for its own end.


def call_each(call: Callable[[Any], Any], inputs: Iterable[Any]) -> list[Any]:
    values = []
    for each in inputs:
        try:
            values.append(call(each))
        except Exception as error:
            values.append(Raised(error))
    return values


def call_noting_contexts(
    call: Callable[[Any], Any], inputs: Iterable[Any]
) -> tuple[list[Any], list[Context]]:
    """Each call's value, and the context variables as it left them."""
    values, contexts = [], []
    for each in inputs:
        try:
            values.append(call(each))
        except Exception as error:
            values.append(Raised(error))
        contexts.append(copy_context())
    return values, contexts


def stretches(contexts: list[Context]) -> list[slice]:
    """Cut a column wherever the context variables differ from the row before."""
    if _alike(contexts):
        return [slice(0, len(contexts))]
    cuts = [row for row in range(1, len(contexts)) if not _alike(contexts[row - 1 : row + 1])]
    return [slice(*bounds) for bounds in pairwise([0, *cuts, len(contexts)])]


def _alike(contexts: list[Context]) -> bool:
    # Until a variable is set, copies share one mapping. Seeing that is 10 times faster than
    # reading them, and does not slow with each variable that the application has.
    shared = get_referents(*contexts)
    if len(shared) == len(contexts) and all(map(is_, shared, repeat(shared[0]))):
        return True
    # By identity: `==` would run users' code, and take two parents' empty lists for one.
    first = list(contexts[0].values())
    held = list(chain.from_iterable(map(Context.values, contexts)))
    return len(held) == len(first) * len(contexts) and all(map(is_, held, cycle(first)))
