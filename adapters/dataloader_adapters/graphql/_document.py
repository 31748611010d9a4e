"""Quick looks at an operation before it runs. `graphql.visit` would outlast a small query."""

from collections.abc import Mapping
from typing import Any

from graphql import (
    FieldNode,
    FragmentDefinitionNode,
    FragmentSpreadNode,
    GraphQLList,
    GraphQLNonNull,
    GraphQLObjectType,
    GraphQLSchema,
    OperationDefinitionNode,
)

Fragments = Mapping[str, FragmentDefinitionNode]


def is_incremental(operation: OperationDefinitionNode, fragments: Fragments) -> bool:
    """Whether `@defer` or `@stream` appears."""
    nodes: list[Any] = [operation, *fragments.values()]
    for node in nodes:  # it grows
        for directive in node.directives or ():
            if directive.name.value in ("defer", "stream"):
                return True
        if selection_set := getattr(node, "selection_set", None):
            nodes += selection_set.selections
    return False


def may_have_list(
    schema: GraphQLSchema,
    root_type: GraphQLObjectType,
    operation: OperationDefinitionNode,
    fragments: Fragments,
) -> bool:
    seen = set()
    nodes: list[tuple[Any, Any]] = [(root_type, operation)]
    for parent_type, parent in nodes:  # it grows
        for node in parent.selection_set.selections:
            if isinstance(node, FieldNode):
                if node.name.value == "__typename":
                    continue
                field = getattr(parent_type, "fields", {}).get(node.name.value)
                if field is None:  # introspection
                    return True
                type_ = field.type.of_type if isinstance(field.type, GraphQLNonNull) else field.type
                if isinstance(type_, GraphQLList):
                    return True
                if node.selection_set:
                    nodes.append((type_, node))
                continue
            if isinstance(node, FragmentSpreadNode):
                if node.name.value in seen or node.name.value not in fragments:
                    continue
                seen.add(node.name.value)
                node = fragments[node.name.value]
            on = node.type_condition
            nodes.append((schema.get_type(on.name.value) if on else parent_type, node))
    return False
