"""`@loader`: a method of a `Loaders` whose result is built once, and closed with the scope."""

import inspect
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

from dataloader import DataLoader
from dataloader_adapters.scope._loaders import Loaders

Given = TypeVar("Given")
Built = TypeVar("Built", bound=DataLoader[Any, Any])
Parameters = ParamSpec("Parameters")


class loader(Generic[Given]):
    """Makes a method of a `Loaders` an attribute: a loader built at first use, closed with it.

    A method with parameters stays a method, with one loader for each distinct set of arguments.
    """

    @overload
    def __init__(self: "loader[Built]", build: Callable[[Any], Built]) -> None: ...
    @overload
    def __init__(
        self: "loader[Callable[Parameters, Built]]",
        build: Callable[Concatenate[Any, Parameters], Built],
    ) -> None: ...
    def __init__(self, build: Callable[..., Any]) -> None:
        if inspect.iscoroutinefunction(build):
            raise TypeError(
                f"@loader needs a plain method that returns a DataLoader: {build.__name__} is async"
            )
        self._build = build
        self._signature = inspect.signature(build)

        self._has_parameters = len(self._signature.parameters) > 1
        try:
            self._signature.bind(None)
        except TypeError:
            self._needs_arguments = True
        else:
            self._needs_arguments = False
        self.__doc__ = build.__doc__

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    @overload
    def __get__(self, scope: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(self, scope: Loaders, owner: type | None = None) -> Given: ...
    def __get__(self, scope: Loaders | None, owner: type | None = None) -> Any:
        if scope is None:
            return self
        if not isinstance(scope, Loaders):
            raise TypeError(
                f"{self._label(scope)} is a @loader, so its class must derive from Loaders"
            )
        given = _Family(self, scope) if self._has_parameters else self._build_in(scope)
        vars(scope)[self._name] = given  # later reads find it without calling this
        return given

    def _label(self, scope: object) -> str:
        return f"{type(scope).__name__}.{self._name}"

    def _build_in(self, scope: Loaders, /, *args: Any, **kwargs: Any) -> DataLoader[Any, Any]:
        build = partial(self._build, scope, *args, **kwargs)
        built = scope._loaders_life.build(self._label(scope), build)
        if built.name is None and built.label_hint is None:
            built.label_hint = self._name
        return built

    def _identify(self, scope: Loaders, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Hashable:
        """The same for every spelling of the same arguments."""
        try:
            bound = self._signature.bind(scope, *args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self._label(scope)}(): {error}") from None
        parameters = self._signature.parameters
        given = {}
        for name, value in list(bound.arguments.items())[1:]:
            if parameters[name].kind is inspect.Parameter.VAR_KEYWORD:
                value = tuple(sorted(value.items()))
            elif value is parameters[name].default:
                continue
            try:
                hash(value)
            except TypeError as error:
                raise TypeError(
                    f"{self._label(scope)}() keeps a loader for each set of arguments, so `{name}` "
                    f"must be hashable, such as a tuple or a frozen dataclass: {error}"
                ) from None
            given[name] = value
        return tuple(
            given.get(name, each.default if _hashable(each.default) else each.empty)
            for name, each in parameters.items()
        )


def _hashable(value: object) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True


class _Family:
    """The loaders that one method with parameters has built in one scope."""

    __slots__ = ("_by_arguments", "_by_spelling", "_method", "_scope")

    def __init__(self, method: loader[Any], scope: Loaders) -> None:
        self._method = method
        self._scope = scope
        self._by_arguments: dict[Hashable, DataLoader[Any, Any]] = {}
        self._by_spelling: dict[Hashable, DataLoader[Any, Any]] = {}

    def __call__(self, /, *args: Any, **kwargs: Any) -> DataLoader[Any, Any]:
        # Resolvers call this for every object, and binding a signature costs 20 times as much.
        spelling = (args, *kwargs.items())
        try:
            return self._by_spelling[spelling]
        except (KeyError, TypeError):
            pass
        identity = self._method._identify(self._scope, args, kwargs)
        if identity not in self._by_arguments:
            self._by_arguments[identity] = self._method._build_in(self._scope, *args, **kwargs)
        built = self._by_arguments[identity]
        if _hashable(spelling):
            self._by_spelling[spelling] = built
        return built

    # A method whose parameters all have defaults may be used as an attribute too.

    def __getattr__(self, name: str) -> Any:
        if self._method._needs_arguments:
            label = self._method._label(self._scope)
            raise AttributeError(
                f"{label} takes arguments: call it first, as in `{label}(...).{name}`"
            )
        return getattr(self(), name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return _Family if self._method._needs_arguments else type(self())
