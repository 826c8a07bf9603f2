"""The column names of a rejects table, shared by its writer and its reader."""

import re
from collections.abc import Collection

from fastprep.names import to_hidden_name

READ_OPTIONS = "_read_options"
"""JSON with the `decimal`, `date_format` and `types` in which the table's values are written."""

IS_PARTIAL = "_is_partial"
"""True if a step made several rows of the input row, and rejected only one of them."""

_REQUIRED_NAMES = ("_row", "_step", "_reason")
_METADATA_NAMES = (*_REQUIRED_NAMES, "_file", "_line", "_raw", READ_OPTIONS, IS_PARTIAL)
_ESCAPE_SUFFIX = "_input"
_RESERVED_NAME = re.compile(f"({'|'.join(_METADATA_NAMES)})({_ESCAPE_SUFFIX})*")


def escape_name(name: str) -> str:
    """Return the name of input column `name` in a rejects table. The mapping is reversible.

    >>> escape_name("fare"), escape_name("_row"), escape_name("_row_input")
    ('fare', '_row_input', '_row_input_input')
    """
    return name + _ESCAPE_SUFFIX if _RESERVED_NAME.fullmatch(name) else name


def is_rejects_table(names: Collection[str]) -> bool:
    return all(name in names for name in _REQUIRED_NAMES)


def get_input_renames(names: Collection[str]) -> dict[str, str]:
    """Map a rejects table's metadata columns to hidden names, and undo `escape_name`."""
    return {
        name: to_hidden_name(name) if name in _METADATA_NAMES else name.removesuffix(_ESCAPE_SUFFIX)
        for name in names
        if _RESERVED_NAME.fullmatch(name)
    }


def get_original_text_name(name: str) -> str:
    """Return the hidden column in which a batch keeps the invalid values of column `name`."""
    return to_hidden_name(f"original text {name}")
