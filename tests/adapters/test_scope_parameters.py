"""`@loader` methods that take arguments."""

import functools

import pytest

from dataloader import DataLoader, LoaderClosed
from dataloader_adapters.scope import Loaders, loader


def giving(value):
    async def fetch(items, emit):
        emit.many((item, value) for item in items)

    return DataLoader(fetch)


class Pages(Loaders):
    @loader
    def paged(self, size, order="id", *more, **filters):
        return giving((size, order, more, filters))

    @loader
    def optional(self, size=10, columns=["id"]):  # noqa: B006
        return giving(size)


async def test_every_spelling_of_the_same_arguments_gives_one_loader():
    async with Pages() as scope:
        spellings = [scope.paged(5), scope.paged(size=5), scope.paged(order="id", size=5)]
        assert {*spellings, scope.paged(5, "id")} == {scope.paged(5)}
        assert scope.paged(5, a=1, b=2) is scope.paged(b=2, size=5, a=1)
        others = [scope.paged(6), scope.paged(5, "name"), scope.paged(5, "id", 1)]
        assert len({*spellings, *others, scope.paged(5, a=1), scope.paged(5, a=2)}) == 6
        assert await scope.paged(5, "id", 1, a=2).load(0) == (5, "id", (1,), {"a": 2})


async def test_each_is_cleared_and_closed_with_its_scope():
    async with Pages() as scope, Pages() as other:
        assert scope.paged(1) is not other.paged(1)
        await scope.paged(1).load(0)
        scope.clear_all()
        assert scope.paged(1).peek(0) is None
    with pytest.raises(LoaderClosed):
        scope.paged(1).load(0)
    with pytest.raises(LoaderClosed, match=r"Pages\.paged was used after"):
        scope.paged(2)


async def test_a_method_that_needs_no_argument_is_an_attribute_too():
    async with Pages() as scope:
        assert await scope.optional.load(0) == 10
        assert isinstance(scope.optional, DataLoader)
        assert not isinstance(scope.paged, DataLoader)
        assert scope.optional(size=10).peek(0) == 10
        assert await scope.optional(3).load(0) == 3


async def test_misuse_is_named():
    async with Pages() as scope:
        with pytest.raises(TypeError, match=r"Pages\.paged\(\).*`order` must be hashable"):
            scope.paged(5, ["name"])
        with pytest.raises(TypeError, match=r"Pages\.paged\(\): missing .*'size'"):
            scope.paged()
        with pytest.raises(AttributeError, match=r"call it first.*Pages\.paged\(\.\.\.\)\.load"):
            scope.paged.load(1)


async def test_messages_call_an_unnamed_loader_by_its_methods_name():
    class Named(Pages):
        @loader
        def chosen(self):
            return DataLoader(print, name="mine")

        @loader
        def alias(self):
            return self.paged(1)

    async with Named() as scope:
        chosen, alias = scope.chosen, scope.alias
    assert alias.name is None
    with pytest.raises(LoaderClosed, match="paged"):
        alias.load(0)
    with pytest.raises(LoaderClosed, match="mine"):
        chosen.load(0)


async def test_that_attribute_is_the_very_loader_that_the_method_returned():
    made = giving(1)

    class Kept(Loaders):
        @loader
        def kept(self, size=1):
            return made if size == 1 else giving(size)

    async with Kept() as scope:
        assert scope.kept is made is scope.kept() is scope.kept(1)
        assert repr(scope.kept).startswith("<DataLoader 'kept'")
        async with scope.kept as entered:
            assert await entered.load(0) == 1
        assert await scope.kept(2).load(0) == 2


async def test_two_methods_that_share_their_default_loader_keep_their_own_arguments():
    class Shared(Pages):
        @loader
        def doubled(self, size=5):
            return self.optional(size * 2)

    async with Shared() as scope:
        assert await scope.doubled.load(0) == 10
        assert await scope.doubled(3).load(0) == 6
        assert await scope.optional(3).load(0) == 3


async def test_an_override_that_calls_super_stays_in_force():
    class Capped(Pages):
        @loader
        def paged(self, size):
            return super().paged(min(size, 5))

        @loader
        def optional(self, size=None):
            return super().optional if size is None else super().optional(min(size, 5))

    async with Capped() as scope:
        assert scope.paged(50) is scope.paged(60) is scope.paged(5)
        assert scope.optional(50) is scope.optional(60) is scope.optional(5)
        assert isinstance(scope.optional, DataLoader)
        assert await scope.optional.load(0) == 10


async def test_a_parameter_that_a_decorator_supplies_leaves_an_attribute():
    def with_size(method):
        return functools.wraps(method)(lambda self: method(self, 7))

    class Injected(Loaders):
        @loader
        @with_size
        def sized(self, size):
            return giving(size)

    async with Injected() as scope:
        assert await scope.sized.load(0) == 7
