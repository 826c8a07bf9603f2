"""Find the first row of the table, below any titles, comments and export metadata."""

from collections import Counter
from collections.abc import Collection

from fastprep.io.read.csv.fields import classify_field, find_typed_columns, is_value
from fastprep.io.read.csv.grammar import Row
from fastprep.io.read.csv.header import is_header
from fastprep.io.read.normalize import trim_name
from fastprep.io.read.options import ReadOptions
from fastprep.io.read.read_schema import ReadSchema
from fastprep.parsing.words import is_word

_MAX_METADATA_ROWS = 30


def find_table_start(
    rows: list[Row], options: ReadOptions, read_schema: ReadSchema | None
) -> tuple[int, bool]:
    """Return the index of the table's first row, and whether that row is a header."""
    has_header = True if options.header_rows else options.header
    if options.names:
        # With `names`, the first row is data unless there is evidence of a header.
        index, _ = find_table_start(rows, options.model_copy(update={"names": None}), None)
        fields = [field.casefold() for field in rows[index].fields if field]
        is_confirmed = fields == [name.casefold() for name in options.names] or bool(
            is_header(rows[index], rows[index + 1 :], strict=True)
        )
        return index, is_confirmed if has_header is None else has_header
    if options.skip is not None:
        rows_to_search, title_count = rows[:1], 0
    else:
        rows_to_search, title_count = rows, _count_title_candidates(rows)
    if read_schema and has_header is not False:
        for index, row in enumerate(rows_to_search):
            match_count, column_count = (
                count_matching_names(row.fields, read_schema),
                len(read_schema.columns),
            )
            is_exact = match_count == column_count > 1
            if is_exact or (match_count * 2 > column_count and index <= title_count):
                return index, True
        has_header = read_schema.has_header if has_header is None else has_header
    for index in range(title_count, 0, -1):
        if not rows[index].non_empty_count:
            continue
        row, body = rows[index], rows[index + 1 :]
        has_header_evidence = is_header(row, body)
        is_confirmed = bool(
            has_header_evidence and has_header is not False and is_header(row, body, True)
        )
        is_confirmed = is_confirmed and not _may_continue_table(rows[:index], row, body)
        if is_confirmed or _cannot_be_table_rows(rows[:index], row, has_header_evidence):
            # A header may be repeated, and the rows between its occurrences are data.
            index = next(n for n, earlier in enumerate(rows) if earlier.fields == row.fields)
            return index, has_header_evidence is not False if has_header is None else has_header
    return 0, is_header(rows[0], rows[1:]) is not False if has_header is None else has_header


def count_matching_names(names: Collection[str], read_schema: ReadSchema) -> int:
    """Return the number of `read_schema` columns among `names`, ignoring case and padding."""
    folded_names = {trim_name(name).casefold() for name in names}
    return sum(trim_name(name).casefold() in folded_names for name in read_schema.columns)


def _count_title_candidates(rows: list[Row]) -> int:
    """Return the number of leading rows that may be titles, comments or metadata."""
    widths = Counter(len(row.fields) for row in rows if row.non_empty_count and len(row.fields) > 1)
    if not widths:
        return _count_single_column_titles(rows)
    width = max(widths, key=lambda candidate: (widths[candidate] * candidate, candidate))
    max_non_empty_count = max(row.non_empty_count for row in rows if len(row.fields) == width)
    body_non_empty_count = max((row.non_empty_count for row in rows[2:]), default=0)
    table_columns = _find_table_columns(rows, max_non_empty_count)
    searched_rows = rows[:-2][:_MAX_METADATA_ROWS]
    last_empty = max(
        (n for n, row in enumerate(searched_rows) if not row.non_empty_count), default=0
    )
    for index, row in enumerate(rows):
        if not row.non_empty_count:
            continue
        first_field = next(filter(None, row.fields))
        non_empty_count = sum(
            map(bool, (row.fields[n] for n in table_columns if n < len(row.fields)))
        )
        is_sparse = non_empty_count < len(table_columns) and non_empty_count <= max(
            2, len(table_columns) // 2
        )
        is_sparse = is_sparse and (row.non_empty_count < max_non_empty_count or index < last_empty)
        is_metadata = index < last_empty and (row.non_empty_count <= 2 or len(row.fields) != width)
        is_comment = first_field.startswith("#") or first_field.endswith(":")
        has_other_width = len(row.fields) != width or (
            index < 2 and row.non_empty_count > body_non_empty_count > 0
        )
        if has_other_width and _is_followed_by_header(rows, index, width):
            continue
        is_text = (
            row.non_empty_count == 1 or is_word(first_field) or (is_sparse and index < last_empty)
        )
        if not (is_sparse or is_metadata or is_comment) or not is_text:
            return index
        is_plain_metadata = is_metadata and not is_sparse and not first_field.endswith(":")
        if is_plain_metadata and _is_header_above_empty_line(rows, index, last_empty):
            return index
    return len(rows) - 1


def _find_table_columns(rows: list[Row], max_non_empty_count: int) -> list[int]:
    """Return the indices that the dense rows fill. A sheet's notes may lie outside them."""
    dense_rows = [row for row in rows if row.non_empty_count * 2 > max_non_empty_count]
    counts = Counter(n for row in dense_rows for n, field in enumerate(row.fields) if field)
    return sorted(index for index, _ in counts.most_common(max_non_empty_count))


def _count_single_column_titles(rows: list[Row]) -> int:
    """In a single column, only the empty line below it identifies a title."""
    empty_index = next((n for n, row in enumerate(rows[:4]) if not row.non_empty_count), 0)
    index = next((n for n, row in enumerate(rows) if n > empty_index and row.non_empty_count), 0)
    has_title = empty_index == 1 or (empty_index and " " in rows[0].fields[0])
    return index if has_title and is_header(rows[index], rows[index + 1 :]) else 0


def _is_followed_by_header(rows: list[Row], index: int, width: int) -> bool:
    """Return whether `rows[index]`, of another width, is a record of metadata above a header."""
    for offset, row in enumerate(rows[index + 1 : index + 3], index + 1):
        body = rows[offset + 1 :]
        is_full = row.non_empty_count >= max(
            (other_row.non_empty_count for other_row in body), default=0
        )
        if len(row.fields) == width and is_full and any(map(is_value, rows[offset - 1].fields)):
            is_typed = len(find_typed_columns(body)) > 1
            return is_typed and bool(is_header(row, body, strict=True))
    return False


def _is_header_above_empty_line(rows: list[Row], index: int, empty_index: int) -> bool:
    """Return whether `rows[index]` is the header of the rows on both sides of an empty line."""
    block = [row for row in rows[index + 1 : empty_index] if row.non_empty_count]
    if not block or not is_header(rows[index], block):
        return False
    return is_header(block[0], rows[empty_index + 1 :]) is False


def _is_comment(row: Row) -> bool:
    return row.fields[0].startswith("# ") or row.fields[0].endswith(":")


def _may_continue_table(leading_line_count: list[Row], row: Row, body: list[Row]) -> bool:
    """Return whether `row` may be data of a table that starts in `above`, despite its types.

    A row above that has the table's shape is skipped only if an empty line ends its block and
    the values in `body` are strong evidence that `row` is the header.
    """
    max_non_empty_count = max(other.non_empty_count for other in (row, *body))

    def has_table_shape(other: Row) -> bool:
        is_full = (
            len(other.fields) == len(row.fields)
            and other.non_empty_count == max_non_empty_count > 1
        )
        return is_full and not (_is_comment(other) or other.fields[0].startswith("#"))

    if not any(map(has_table_shape, leading_line_count)):
        return False
    if has_table_shape(leading_line_count[-1]):
        return True
    min_value_count = 2 if leading_line_count[-1].non_empty_count else 1
    for column in find_typed_columns(body).values():
        kinds = list(map(classify_field, column.fields))
        if kinds.count(column.kind) - kinds.count("word") >= min_value_count:
            return False
    return True


def _cannot_be_table_rows(
    leading_line_count: list[Row], first_row: Row, has_header_evidence: bool | None
) -> bool:
    """Return whether the rows `above` are titles, although no type confirms the header."""
    is_separated = not leading_line_count[-1].non_empty_count

    def is_narrow(row: Row) -> bool:
        return len(row.fields) < len(first_row.fields) and (
            is_separated or row.non_empty_count == 1
        )

    def is_padded(row: Row) -> bool:
        if is_separated:
            shared_count = sum(map(all, zip(row.fields, first_row.fields, strict=False)))
            return shared_count < first_row.non_empty_count and shared_count <= max(
                2, first_row.non_empty_count // 2
            )
        is_full = first_row.non_empty_count == len(first_row.fields) > 1
        return row.non_empty_count == 1 and bool(row.fields[0]) and is_full

    rows = [row for row in leading_line_count if row.non_empty_count]
    if has_header_evidence is None:
        return all(is_narrow(row) or is_padded(row) or _is_comment(row) for row in rows)
    return all(is_narrow(row) and is_word(row.fields[0]) for row in rows)
