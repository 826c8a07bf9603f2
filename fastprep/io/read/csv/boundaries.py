"""Find where the rows of delimited text end, given that a quoted field may contain line ends."""

import re

from fastprep.io.read.csv import byte_scan, fallback_parser
from fastprep.io.read.csv.grammar import Dialect


def find_rows_end(data: bytes, force_split: bool, dialect: Dialect) -> int:
    """Return the offset after the last complete row of `data`, or 0.

    With `force_split`, end a row that has an unclosed quote at its first line end.
    """
    if not any(ord(character) in data for character in dialect.special_characters):
        end = byte_scan.find_last_line_end(data)
    elif (scan := byte_scan.ByteScan(data, dialect)).has_regular_quotes:
        end = scan.find_last_row_end()
    else:
        lines = data[: byte_scan.find_last_line_end(data)]
        end = fallback_parser.find_last_row_end(lines, dialect) if lines else 0
    if end or not force_split:
        return end
    # No row may be this long, so the quote is unclosed and its line is a bad row.
    first = data.splitlines(keepends=True)[0]
    return len(first) if len(first) < len(data) else 0


def guess_rows_end(window: bytes, dialect: Dialect, has_multiline_rows: bool) -> int:
    """Return the probable end of the last row in `window`, which may start in any field, or 0.

    The split that ends there verifies the guess when it is loaded.
    """
    if dialect.quote:
        # A quote between a delimiter and ordinary text cannot close a field, so it opens one.
        separator, quote = re.escape(dialect.separator), re.escape(dialect.quote)
        opening_quote = f"{quote}(?<=[{separator}\\n]{quote})[^{separator}{quote}\\r\\n ]"
        if match := re.search(opening_quote.encode(), window):
            end = find_rows_end(window[match.start() :], False, dialect)
            return end and match.start() + end
    return 0 if has_multiline_rows else window.rfind(b"\n") + 1
