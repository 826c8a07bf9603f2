"""The read options as typed keywords, each with its description and command-line flag.

`ReadOptions` validates these keywords, and the command line generates its flags from them. This
module imports neither pydantic nor Polars, which would double the time of `--help`.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Annotated, Literal, NamedTuple, TypedDict, get_args


class Flag(NamedTuple):
    """The description of an option, and how the command line accepts it."""

    description: str
    metavar: str | None = None
    names: tuple[str, ...] = ()
    """The flag and its aliases. The default is the option's name, with hyphens."""
    is_repeatable: bool = False


type NullTokens = str | int | float | Collection[str | int | float | None]


class ReadKeywords(TypedDict, total=False):
    """Options that override what the reader infers from the input."""

    format: Annotated[
        Literal["csv", "tsv", "parquet", "jsonl", "json", "ipc", "excel"] | None,
        Flag("The input format, if its extension and first bytes do not identify it.", "NAME"),
    ]
    separator: Annotated[
        str | None,
        Flag(
            "The field separator: one character, `tab`, or `whitespace` for runs of it.",
            "CHAR",
            ("--separator", "--sep"),
        ),
    ]
    widths: Annotated[
        Sequence[int] | str | None,
        Flag("The column widths of fixed-width text, or `auto` to infer them.", "N,N"),
    ]
    quote: Annotated[str, Flag("The quote character; empty to disable quoting.", "CHAR")]
    escape: Annotated[
        str | None, Flag("The character that escapes a quote, if quotes are not doubled.", "CHAR")
    ]
    encoding: Annotated[str, Flag("The text encoding: a Python codec, such as `cp1252`.", "CODEC")]
    header: Annotated[bool | None, Flag("Whether the first row has column names.")]
    names: Annotated[
        Iterable[str] | None,
        Flag("The column names, in order. They replace the header's.", "A,B", is_repeatable=True),
    ]
    header_rows: Annotated[int | None, Flag("The number of header rows, units rows included.")]
    combine_header_rows: Annotated[
        bool | None, Flag("Whether column names join all header rows, or use only the first.")
    ]
    table_number: Annotated[
        int | None, Flag("The table to read, from 1, if empty lines separate several.")
    ]
    skip: Annotated[int | None, Flag("The number of lines to skip above the table.")]
    footer: Annotated[
        int | None, Flag("The number of lines to skip below the table; 0 keeps a totals row.")
    ]
    sheet: Annotated[
        str | int | None, Flag("The sheet of a workbook, by name or by position from 1.", "NAME")
    ]
    record_path: Annotated[
        str | None, Flag("The dotted keys of the array of records in a JSON envelope.", "KEY.KEY")
    ]
    aliases: Annotated[
        Mapping[str, str | Sequence[str]],
        Flag("Other names that a column has in some files.", "COLUMN=OTHER", ("--alias",), True),
    ]
    optional: Annotated[
        str | Sequence[str],
        Flag("Columns that are null if the input lacks them.", "COLUMN", is_repeatable=True),
    ]
    source_column: Annotated[
        str | None, Flag("The name of a new column that holds each row's input file.", "NAME")
    ]
    types: Annotated[
        object, Flag("The data type of each named column.", "COLUMN=TYPE", ("--type",), True)
    ]
    missing: Annotated[
        NullTokens | Mapping[str, NullTokens],
        Flag("Strings to read as null.", "TEXT", is_repeatable=True),
    ]
    trim: Annotated[
        bool, Flag("Whether to trim spaces around values and names, and normalize text to NFC.")
    ]
    decimal: Annotated[Literal[".", ","] | None, Flag("The decimal separator.", "CHAR")]
    thousands: Annotated[str | None, Flag("The thousands separator; empty for none.", "CHAR")]
    date_format: Annotated[
        str | Sequence[str] | Mapping[str, str | Sequence[str]] | None,
        Flag(
            "The strptime format of dates, such as `%d/%m/%Y`, or several to try in order.",
            "FORMAT",
            is_repeatable=True,
        ),
    ]
    pivot_year: Annotated[
        int | None,
        Flag("The first year of the 100-year window for two-digit years, such as 1930.", "YEAR"),
    ]
    short_lines: Annotated[
        Literal["auto", "pad_fitting", "pad"],
        Flag("Whether to pad all lines with too few fields, or those whose values fit."),
    ]
    bad_lines: Annotated[
        Literal["raise", "reject"],
        Flag("The action for a wrong field count, an unclosed quote or invalid JSON."),
    ]
    bad_values: Annotated[
        Literal["raise", "reject"],
        Flag("The action for a value that does not fit a declared or fitted type."),
    ]
    bad_files: Annotated[
        Literal["raise", "reject"], Flag("The action for a damaged file among several.")
    ]
    max_line_bytes: Annotated[int, Flag("The maximum size of a row of a text file.")]
    max_columns: Annotated[int, Flag("The maximum number of columns in a text file.")]
    max_nesting: Annotated[int, Flag("The maximum nesting depth of JSON.")]
    max_json_values: Annotated[int, Flag("The maximum number of values in a JSON record.")]
    max_json_keys: Annotated[
        int | None, Flag("The maximum number of distinct keys in a JSON file, at any depth.")
    ]
    max_workbook_bytes: Annotated[int, Flag("The maximum uncompressed size of a workbook.")]


def get_description(name: str) -> str:
    """Return the description of the read option `name`."""
    _, flag = get_args(ReadKeywords.__annotations__[name])
    return flag.description
