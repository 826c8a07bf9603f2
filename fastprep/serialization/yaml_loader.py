"""A YAML loader with the numbers of the 1.2 core schema and a limit on alias expansion."""

import re
from functools import cache
from typing import Any, override

from ruamel.yaml import YAML
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode
from ruamel.yaml.resolver import VersionedResolver

from fastprep.errors import UsageError

MAX_ALIAS_EXPANSION = 1_000_000
"""The number of characters that expanding its aliases may add to a document."""

_YAML_1_1_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("int", "float", "value")}
_CORE_NUMBER = re.compile(
    r"0o[0-7]+|0x[0-9a-fA-F]+|[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?"
    r"|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)"
)


class _CoreResolver(VersionedResolver):
    """ruamel.yaml keeps YAML 1.1's `2024_01`, `0b11` and `=` in 1.2 mode, where they are text."""

    @override
    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        tag = super().resolve(kind, value, implicit)
        if str(tag) in _YAML_1_1_TAGS and not _CORE_NUMBER.fullmatch(value):
            return self.DEFAULT_SCALAR_TAG
        return tag


def load_yaml(text: str, name: str) -> Any:
    """Parse the single document in `text`. `name` identifies it in errors."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Resolver = _CoreResolver
    if (root := yaml.compose(text)) is None:
        return None
    if _get_expanded_size(root) > 2 * len(text) + MAX_ALIAS_EXPANSION:
        raise UsageError(
            t"The YAML aliases of {name} expand to more than the limit of "
            t"{MAX_ALIAS_EXPANSION:,} characters. Use fewer nested aliases.",
            code="alias_expansion_limit",
        )
    return yaml.constructor.construct_document(root)


def _get_expanded_size(root: Node) -> int:
    """Count nodes and scalar characters as if aliases were copies, visiting each node once."""

    @cache
    def get_size(node: Node) -> int:
        if isinstance(node, ScalarNode):
            return 1 + len(node.value)
        if isinstance(node, MappingNode):
            return 1 + sum(get_size(key) + get_size(value) for key, value in node.value)
        return 1 + sum(get_size(item) for item in node.value)

    return get_size(root)
