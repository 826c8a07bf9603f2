"""Writes YAML with each scalar on one line, and a long list or mapping with one item a line."""

import io
import sys

from ruamel.yaml import YAML
from ruamel.yaml.nodes import CollectionNode, Node, ScalarNode
from ruamel.yaml.representer import SafeRepresenter

_MAX_FLOW_WIDTH = 80


class _Representer(SafeRepresenter):
    def represent_data(self, data: object) -> Node:
        node = super().represent_data(data)
        if isinstance(data, str) and not data.isprintable():
            node.style = '"'  # The only style that escapes line breaks.
        elif isinstance(node, CollectionNode) and _get_flow_width(node.value) > _MAX_FLOW_WIDTH:
            node.flow_style = False
        return node


def _get_flow_width(item: Node | list | tuple) -> int:
    if isinstance(item, ScalarNode):
        return len(item.value) + len(", ")
    return sum(map(_get_flow_width, item.value if isinstance(item, Node) else item))


def format_yaml(data: object) -> str:
    yaml, buffer = YAML(typ="safe", pure=True), io.StringIO()
    yaml.Representer = _Representer
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.indent(sequence=4, offset=2)
    # ruamel.yaml would wrap within a key, which is invalid, or at two spaces, which loses one.
    yaml.width = sys.maxsize
    yaml.dump(data, buffer)
    return buffer.getvalue()
