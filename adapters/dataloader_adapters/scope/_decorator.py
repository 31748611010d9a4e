"""`@loader`: a method of a `Loaders` whose result is built once, and closed with the scope."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

from dataloader import DataLoader
from dataloader_adapters.scope._family import Family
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
        self._signature = inspect.signature(build, follow_wrapped=False)
        if not _takes_only_self(self._signature):  # else a decorator supplies any others
            self._signature = inspect.signature(build)
        self._has_parameters = len(self._signature.parameters) > 1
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
        if self._has_parameters:
            families = scope._loaders_life.families
            if self not in families:
                build = partial(self._build_in, scope)
                families[self] = Family(self._label(scope), self._signature, build)
            if getattr(type(scope), self._name) is not self:
                return families[self]  # `super()` led here, and the override must stay in force
            given = families[self].as_attribute()
        else:
            given = self._build_in(scope)
        vars(scope)[self._name] = given  # later reads find it without calling this
        return given

    def _label(self, scope: object) -> str:
        return f"{type(scope).__name__}.{self._name}"

    def _build_in(self, scope: Loaders, /, *args: Any, **kwargs: Any) -> DataLoader[Any, Any]:
        def build() -> object:
            built = self._build(scope, *args, **kwargs)
            return built() if type(built) is Family else built  # as in `return super().users`

        built = scope._loaders_life.build(self._label(scope), build)
        if built.name is None and built.label_hint is None:
            built.label_hint = self._name
        return built


def _takes_only_self(signature: inspect.Signature) -> bool:
    parameters = list(signature.parameters.values())
    return len(parameters) == 1 and parameters[0].kind is not inspect.Parameter.VAR_POSITIONAL
