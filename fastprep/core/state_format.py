"""Defines how a step's learned state is summarized in text and HTML reports."""

from collections.abc import Collection, Mapping
from dataclasses import field

from fastprep.core.frozen_dataclass import frozen_dataclass


@frozen_dataclass
class StateFormat:
    """A step's overrides of the default summary, which is `column: key value` for each entry."""

    hidden_keys: Collection[str] = ()
    """Keys whose list values, such as coefficients, appear only in the JSON report."""
    templates: Mapping[str, str] = field(default_factory=dict)
    """Maps a key to the `str.format` template of its value, such as `"becomes {}"`."""
    range_keys: tuple[str, str] | None = None
    """The keys of a lower and an upper bound, which are formatted as `1 to 5`."""
    table_keys: Collection[str] = ()
    """Keys of DataFrames that the HTML report shows as tables, and the text report omits."""
    max_line_count: int = 12
