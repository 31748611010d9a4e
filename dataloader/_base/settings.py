"""A loader's options, as the engine reads them. `LoaderOptions` declares them."""

from typing import TYPE_CHECKING, Any, Self


class Settings:
    """An attribute for each option. The defaults are on the class, and cost a loader nothing.

    Loaders that set no option share one instance, so it is never changed once it is in use.
    """

    label_hint: str | None = None

    if TYPE_CHECKING:

        def __getattr__(self, option: str) -> Any: ...

        def __setattr__(self, option: str, value: Any) -> None: ...

    @property
    def shown_name(self) -> str | None:
        name: str | None = self.name
        return self.label_hint if name is None else name

    @property
    def label(self) -> str:
        """The loader, as messages name it."""
        return "the loader" if self.shown_name is None else f"loader {self.shown_name!r}"

    def replace(self, **changes: Any) -> Self:
        changed = type(self)()
        changed.__dict__ = self.__dict__ | changes
        return changed
