"""Running graphql-core with `BatchingExecutor`, on either of its versions."""

from inspect import isawaitable

import graphql

from dataloader_adapters.graphql import BatchingExecutor

ON_3_3 = graphql.version_info.minor >= 3
BATCHING = {"executor_class" if ON_3_3 else "execution_context_class": BatchingExecutor}


def schema_of(types, **resolvers):
    """`Type_field=resolver` gives a field its resolver."""
    schema = graphql.build_schema(types)
    for name, resolver in resolvers.items():
        type_name, field_name = name.split("_")
        schema.type_map[type_name].fields[field_name].resolve = resolver
    return schema


def start(schema, query, root=None, **options):
    return graphql.execute(schema, graphql.parse(query), root, **BATCHING, **options)


async def finish(result):
    return await result if isawaitable(result) else result


async def execute(schema, query, root=None, **options):
    return await finish(start(schema, query, root, **options))


def errors_of(result):
    return [(error.path, error.message) for error in result.errors or ()]
