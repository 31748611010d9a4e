"""A random schema, query and data. A value depends only on the seed and on where it lies."""

import asyncio
from collections.abc import Mapping
from random import Random

import graphql as g

from tests.adapters.executor.kit import ON_3_3

COLOR = g.GraphQLEnumType("Color", {"RED": 0, "BLUE": 1})
ODD = g.GraphQLScalarType("Odd", serialize=lambda number: number if number % 2 else None)
GOOD_VALUES = {
    g.GraphQLString: ["a", "", "é"],
    g.GraphQLID: ["x", 7],
    g.GraphQLInt: [0, -3, 2**31 - 1],
    g.GraphQLFloat: [0.5, 1e300],
    g.GraphQLBoolean: [True, False],
    COLOR: [0, 1],
    ODD: [1, 3],
}
DOUBTFUL_VALUES = [2, 2**31, 1.5, float("nan"), True, "7", b"x", {"a": 1}]
ARGUMENTS = {
    "n": g.GraphQLArgument(g.GraphQLNonNull(g.GraphQLInt), default_value=1),
    "tags": g.GraphQLArgument(g.GraphQLList(g.GraphQLString)),
}


class Thing:
    """An object whose fields are made as they are read."""

    def __init__(self, world, type_name, place):
        self.world, self.type_name, self.place = world, type_name, place
        if len(place) % 2:  # an iterator of such things is resolved one by one
            self.held = iter(())

    def __repr__(self):
        return f"<{self.place}>"

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        if Random(f"{self.place}/{name}/method").random() < 0.2:
            return lambda info, **arguments: self.world.resolve(self, info, **arguments)
        return self.world.field_value(self, name, "")


class MappedThing(Thing, Mapping):
    def __getitem__(self, name):
        return None if name.startswith("_") else Thing.__getattr__(self, name)

    def __iter__(self):
        return iter(())

    def __len__(self):
        return 0


class World:
    """`later(value)` gives an awaitable of a value, or that raises it. None makes all plain."""

    def __init__(self, seed, later=None):
        self.random = random = Random(seed)
        self.later = later
        self.trouble = random.choice([0, 0.01, 0.03, 0.1, 0.3])
        self.delay = random.choice([0, 0.2, 0.7]) if later else 0
        self.fields = {}
        self.fragments = []
        self.aliases = 0
        named = g.GraphQLInterfaceType(
            "Named", {"name": g.GraphQLField(g.GraphQLString)}, resolve_type=self.type_of
        )
        objects = [
            g.GraphQLObjectType(
                name,
                lambda name=name: self.fields[name],
                interfaces=[named],
                is_type_of=self.checker(name) if random.random() < 0.4 else None,
            )
            for name in "ABC"
        ]
        either = g.GraphQLUnionType("Either", objects[:2], resolve_type=self.type_of)
        for name in "ABC":
            self.fields[name] = {"name": g.GraphQLField(g.GraphQLString)}
            for number in range(5):
                of = random.choice([*objects, named, either] if number < 3 else [*GOOD_VALUES])
                self.fields[name][f"{name.lower()}{number}"] = self.make_field(of)
        self.schema = g.GraphQLSchema(objects[0], objects[1], types=objects)
        kind, root_type = random.choice([("query", objects[0])] * 3 + [("mutation", objects[1])])
        selection = self.selection(root_type, 3)
        header = f"{kind} ($yes: Boolean = true, $n: Int)"
        self.query = " ".join([header, selection, *self.fragments])
        self.variables = {"n": None if random.random() < self.trouble else 5}
        self.root = Thing(self, root_type.name, str(seed))

    def make_field(self, type_):
        random = self.random
        for lists in range(random.choice([0, 0, 1, 1, 1, 2]), -1, -1):
            type_ = g.GraphQLNonNull(type_) if random.random() < 0.35 else type_
            type_ = g.GraphQLList(type_) if lists else type_
        arguments = ARGUMENTS if random.random() < 0.4 else None
        return g.GraphQLField(type_, arguments, random.choice([None, self.resolve]))

    def selection(self, type_, depth, inside_fragment=False):
        random, parts = self.random, []
        for _ in range(random.randint(2, 5)):
            directive = random.choice([""] * 8 + ["@skip(if: $yes)", "@include(if: $yes)"])
            is_object = g.is_object_type(type_)
            if not inside_fragment and random.random() < (0.15 if is_object else 0.8):
                on = type_ if is_object else random.choice(self.schema.get_possible_types(type_))
                body = self.selection(on, depth, inside_fragment=True)
                if random.random() < 0.5:
                    parts.append(f"... on {on.name} {directive} {body}")
                else:
                    parts.append(f"...F{len(self.fragments)} {directive}")
                    self.fragments.append(f"fragment F{len(self.fragments)} on {on.name} {body}")
            else:
                parts.append(self.field(type_, depth, directive))
        return "{ " + "\n".join(parts) + " }"

    def field(self, type_, depth, directive):
        random = self.random
        name, field = random.choice([*getattr(type_, "fields", {}).items(), ("__typename", None)])
        if field is None or not (depth or g.is_leaf_type(g.get_named_type(field.type))):
            return "__typename"
        if field.args and random.random() < 0.7:
            self.aliases += 1
            given = random.choice(["n: 2", "n: $n", 'tags: ["t"]'])
            name = f"alias{self.aliases}: {name}({given})"
        of = g.get_named_type(field.type)
        return f"{name} {directive} {'' if g.is_leaf_type(of) else self.selection(of, depth - 1)}"

    def resolve(self, thing, info, **arguments):
        arguments.get("tags", []).append("changed")
        seen = f"{arguments}{info.path}{info.parent_type}{info.return_type}{len(info.field_nodes)}"
        return self.field_value(thing, info.field_name, seen)

    def field_value(self, thing, name, seen):
        place = f"{thing.place}/{name}"
        random = Random(place + seen)
        if random.random() < self.trouble / 3:
            raise random.choice([ValueError, g.GraphQLError])(f"raised at {place}")
        return self.value(self.fields[thing.type_name][name].type, place, random)

    def value(self, type_, place, random, may_wait=True):
        if may_wait and random.random() < self.delay:
            seed = random.random()
            return self.later(lambda: self.value(type_, place, Random(seed), False), random)
        if random.random() < self.trouble:
            return random.choice([None, None, g.Undefined, KeyError(f"returned at {place}")])
        type_ = g.get_nullable_type(type_)
        if g.is_list_type(type_):
            return self.list_value(type_.of_type, place, random)
        if g.is_leaf_type(type_):
            doubtful = random.random() < self.trouble
            return random.choice(DOUBTFUL_VALUES if doubtful else GOOD_VALUES[type_])
        if g.is_abstract_type(type_):
            type_ = random.choice(self.schema.get_possible_types(type_))
        return random.choice([Thing, MappedThing])(self, type_.name, place)

    def list_value(self, item_type, place, random):
        if random.random() < self.trouble / 3:
            return random.choice(["text", 7, {}])
        seeds = [random.random() for _ in range(random.choice([0, 1, 2, 3, 3, 4]))]
        breaks = random.random() < self.trouble

        def items(breaks):
            for index, seed in enumerate(seeds):
                yield self.value(item_type, f"{place}/{index}", Random(seed))
            if breaks:
                raise OSError(f"broke at {place}")

        async def async_items():
            for item in items(breaks):
                yield item

        # The stock executor of 3.2 leaves coroutines in the data under an async iterable.
        if ON_3_3 and random.random() < self.delay / 3:
            return async_items()
        return (
            random.choice([list, list, tuple, iter])(items(False)) if seeds[1:] else items(breaks)
        )

    def type_of(self, thing, info, abstract_type):
        random = Random(f"{thing.place}{info.path}")
        if random.random() < self.trouble / 3:
            raise LookupError(f"no type at {thing.place}")
        name = thing.type_name
        if random.random() < self.trouble:
            name = random.choice([None, "Missing", "Color", 7, ["A"]])
        return self.later(lambda: name, random) if random.random() < self.delay else name

    def checker(self, name):
        def is_type_of(thing, info):
            random = Random(f"{thing.place}{info.path}{name}")
            verdict = random.random() >= self.trouble / 2
            # And under an async `is_type_of`.
            if ON_3_3 and random.random() < self.delay:
                return self.later(lambda: verdict, random)
            return verdict

        return is_type_of


class Awaitable:
    def __init__(self, coroutine_function):
        self.coroutine_function = coroutine_function

    def __await__(self):
        return self.coroutine_function().__await__()


def on_the_loop(make, random):
    turns, raises = random.randint(0, 3), random.random() < 0.5

    async def wait():
        for _ in range(turns):
            await asyncio.sleep(0)
        value = make()
        if raises and isinstance(value, KeyError):
            raise value
        return value

    kind = random.randrange(3)
    return Awaitable(wait) if kind == 0 else wait() if kind == 1 else asyncio.ensure_future(wait())
