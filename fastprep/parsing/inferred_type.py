"""The result of type inference for one column."""

from collections.abc import Iterable

import polars as pl

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.errors import format_values
from fastprep.messages import Message
from fastprep.parsing.column_format import ColumnFormat
from fastprep.parsing.evidence import ValueExample

NO_NOTICE = Message("")
TEXT_FORMAT = ColumnFormat(pl.String())


@frozen_dataclass
class InferredType:
    column_format: ColumnFormat
    is_provisional: bool = False
    """Whether later values that match `column_format` could still change it or `notice`."""
    notice: Message = NO_NOTICE
    """The text of the notice, which follows "Column 'x' "."""
    is_ambiguous: bool = False
    """Whether the values match the format but have another plausible interpretation."""


def format_examples(examples: Iterable[ValueExample], with_location: bool = False) -> str:
    if not with_location:
        return format_values(dict.fromkeys(example.text for example in examples))
    return ", ".join(
        f"{example.text!r} in row {example.row}" + (f" of {example.file}" if example.file else "")
        for example in examples
    )
