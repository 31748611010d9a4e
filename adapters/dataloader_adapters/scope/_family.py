"""The loaders that one `@loader` method with parameters has built in one scope."""

from collections.abc import Callable, Hashable
from functools import cache
from inspect import Parameter, Signature
from typing import Any

from dataloader import DataLoader


class Family:
    """Called as the method is, it gives the one loader for those arguments."""

    __slots__ = ("_build", "_by_arguments", "_by_spelling", "_label", "_signature")

    def __init__(
        self, label: str, signature: Signature, build: Callable[..., DataLoader[Any, Any]]
    ) -> None:
        self._label = label
        self._signature = signature
        self._build = build
        self._by_arguments: dict[Hashable, DataLoader[Any, Any]] = {}
        self._by_spelling: dict[Hashable, DataLoader[Any, Any]] = {}

    def __call__(self, /, *args: Any, **kwargs: Any) -> DataLoader[Any, Any]:
        # Resolvers call this for every object, and binding a signature costs 20 times as much.
        spelling = (args, *kwargs.items())
        try:
            return self._by_spelling[spelling]
        except (KeyError, TypeError):
            pass
        identity = self._identify(args, kwargs)
        if identity not in self._by_arguments:
            self._by_arguments[identity] = self._build(*args, **kwargs)
        built = self._by_arguments[identity]
        if _hashable(spelling):
            self._by_spelling[spelling] = built
        return built

    def as_attribute(self) -> object:
        """A method that needs no argument is its default loader, which then takes its calls."""
        if self._needs_arguments():
            return self
        default = self()
        if callable(default):  # it is taking another method's
            return self
        default.__class__ = _callable_subclass(default.__class__)  # type: ignore[arg-type]
        vars(default)["_family"] = self
        return default

    def __getattr__(self, name: str) -> Any:
        if self._needs_arguments():
            raise AttributeError(
                f"{self._label} takes arguments: call it first, as in `{self._label}(...).{name}`"
            )
        return getattr(self(), name)

    def _needs_arguments(self) -> bool:
        return any(
            each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
            for each in list(self._signature.parameters.values())[1:]
        )

    def _identify(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Hashable:
        """The same for every spelling of the same arguments."""
        try:
            bound = self._signature.bind(None, *args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self._label}(): {error}") from None
        parameters = self._signature.parameters
        given = {}
        for name, value in bound.arguments.items():
            if parameters[name].kind is Parameter.VAR_KEYWORD:
                value = tuple(sorted(value.items()))
            elif value is parameters[name].default:
                continue
            try:
                hash(value)
            except TypeError as error:
                raise TypeError(
                    f"{self._label}() keeps a loader for each set of arguments, so `{name}` "
                    f"must be hashable, such as a tuple or a frozen dataclass: {error}"
                ) from None
            given[name] = value
        return tuple(
            given.get(name, each.default if _hashable(each.default) else each.empty)
            for name, each in parameters.items()
        )


@cache
def _callable_subclass(kind: type) -> type:
    def call(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return self._family(*args, **kwargs)

    return type(kind.__name__, (kind,), {"__call__": call, "__module__": kind.__module__})


def _hashable(value: object) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True
