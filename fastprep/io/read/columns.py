"""Matches the columns of several files by name, and unifies their types."""

from collections.abc import Collection, Iterable, Mapping, Sequence

import polars as pl

from fastprep.errors import DataError, format_values
from fastprep.io.read.fragment import ColumnTypes, Fragment
from fastprep.io.read.normalize import trim_name
from fastprep.messages import Option
from fastprep.names import find_column, is_hidden


def match_column_names(file_names: Collection[str], known_names: Collection[str]) -> dict[str, str]:
    """Map each of `file_names` to the known name that differs only in case or padding."""
    unknown_names = [name for name in file_names if name not in known_names]
    if not unknown_names:
        return {}
    new, old = (
        _group_by_folded_name(unknown_names),
        _group_by_folded_name(name for name in known_names if name not in file_names),
    )
    return {new[key][0]: old[key][0] for key in new if len(new[key]) == len(old.get(key, ())) == 1}


def match_aliases(
    file_names: Collection[str], aliases: Mapping[str, Sequence[str]], input_name: str
) -> dict[str, str]:
    """Map each of `file_names` that is an alias to its column's name."""
    renames: dict[str, str] = {}
    for column, other_names in aliases.items():
        spellings = (column, *other_names)
        matches = list(
            dict.fromkeys(filter(None, (find_column(name, file_names) for name in spellings)))
        )
        if len(matches) > 1:
            raise DataError(
                t"{input_name} has the columns {format_values(matches)}, which {Option('aliases')} "
                t"says are both {column!r}. Remove one from the input or from the option.",
                code="ambiguous_alias",
            )
        renames |= {name: column for name in matches if name != column}
    return renames


def _group_by_folded_name(names: Iterable[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault(trim_name(name).casefold(), []).append(name)
    return groups


def get_partition_values(fragment: Fragment) -> dict[str, str | None]:
    """Return the Hive partition values and the source column, unless the file stores them."""
    keys = dict(fragment.file.partitions if fragment.file else {})
    if fragment.source_column:
        keys[fragment.source_column] = fragment.name
    return {name: value for name, value in keys.items() if name not in fragment.types}


def _get_partition_types(fragment: Fragment, string_keys: Collection[str]) -> ColumnTypes:
    return {
        key: pl.String() if key in string_keys else None for key in get_partition_values(fragment)
    }


class UnifiedSchema:
    """The union of the columns of all fragments."""

    def __init__(
        self,
        fragments: Sequence[Fragment],
        known_names: Collection[str],
        aliases: Mapping[str, Sequence[str]] = frozendict(),
    ) -> None:
        self.types: ColumnTypes = {}
        self.renames: list[dict[str, str]] = []
        """For each fragment, the unified name of each column that it names differently."""
        self.absent_from: dict[str, list[Fragment]] = {}
        """For each column that only some fragments have, the fragments that lack it."""
        seen_names = dict.fromkeys(known_names)
        groups: list[tuple[set[str], list[Fragment]]] = []
        previous_types: ColumnTypes | None = None
        # Directories written by earlier versions do not record their string keys.
        files = [fragment.file for fragment in fragments if fragment.file]
        string_keys = {key for file in files for key in file.string_keys}
        string_keys.update(filter(None, (fragment.source_column for fragment in fragments)))
        for fragment in fragments:
            types = fragment.types | _get_partition_types(fragment, string_keys)
            if types != previous_types:
                previous_types = types
                types = {
                    name: dtype
                    for name, dtype in types.items()
                    if not is_hidden(fragment.renames.get(name, name))
                }
                renames = match_column_names(types, seen_names) | dict(fragment.renames)
                renames |= match_aliases(types, aliases, fragment.name or "The input")
                for name, dtype in types.items():
                    self._add_column(renames.get(name, name), dtype, fragment)
                seen_names |= dict.fromkeys(self.types)
                groups.append(({renames.get(name, name) for name in types}, []))
            self.renames.append(renames)
            groups[-1][1].append(fragment)
        _validate_shared_columns(groups)
        for present_names, group_fragments in groups:
            for name in self.types.keys() - present_names if present_names else ():
                self.absent_from.setdefault(name, []).extend(group_fragments)

    def _add_column(self, name: str, dtype: pl.DataType | None, fragment: Fragment) -> None:
        try:
            self.types[name] = find_common_type(self.types.get(name, dtype), dtype)
        except TypeError:
            raise DataError(
                t"Column {name!r} is {dtype or 'text'} in {fragment.name}, but "
                t"{self.types[name] or 'text'} in an earlier file. Read these files separately.",
                code="incompatible_column_types",
                column=name,
            ) from None


def _validate_shared_columns(shapes: Sequence[tuple[set[str], list[Fragment]]]) -> None:
    """Raise if some files share no column with the others, as a saved error page does."""
    groups: list[tuple[set[str], list[Fragment]]] = []
    for all_names, fragments in shapes:
        if any(fragment.may_widen for fragment in fragments):
            return  # Later records may have the shared keys.
        if not (names := all_names - get_partition_values(fragments[0]).keys()):
            continue
        linked = [group for group in groups if not names.isdisjoint(group[0])]
        if not linked:
            groups.append((names, list(fragments)))
            continue
        groups = [group for group in groups if all(group is not merged for merged in linked[1:])]
        for other_names, other_parts in [*linked[1:], (names, fragments)]:
            linked[0][0].update(other_names)
            linked[0][1].extend(other_parts)
    if len(groups) > 1:
        # Take the group with the most files for the table, unless it has a single column.
        groups.sort(key=lambda group: (len(group[0]) < 2, -len(group[1]), -len(group[0])))
        file, other_file = groups[-1][1][0].name, groups[0][1][0].name
        columns = format_values(sorted(groups[-1][0]), 3)
        raise DataError(
            t"{file} shares no column with {other_file}: it has {columns}. "
            t"Remove it from the input, or read it separately.",
            code="no_shared_columns",
        )


def find_common_type(left: pl.DataType | None, right: pl.DataType | None) -> pl.DataType | None:
    """Return a type for both, or None to infer one from text. Raise TypeError if none exists."""
    if left == right or right == pl.Null:
        return left
    if left == pl.Null:
        return right
    is_nested = [dtype is not None and dtype.is_nested() for dtype in (left, right)]
    if any(is_nested) and not all(is_nested):
        raise TypeError
    if left is None or right is None:
        return None
    if all(isinstance(dtype, pl.String | pl.Categorical | pl.Enum) for dtype in (left, right)):
        return pl.String()
    if isinstance(left, pl.Datetime) and isinstance(right, pl.Datetime):
        unit = max(left.time_unit, right.time_unit, key=["ms", "us", "ns"].index)
        if left.time_zone == right.time_zone:
            return pl.Datetime(unit, left.time_zone)
        return pl.Datetime(unit, "UTC") if left.time_zone and right.time_zone else None
    for predicate in ("is_integer", "is_float", "is_nested", "is_decimal"):
        if getattr(left, predicate)() and getattr(right, predicate)():
            try:
                frames = [pl.DataFrame(schema={"": dtype}) for dtype in (left, right)]
                return pl.concat(frames, how="vertical_relaxed").dtypes[0]
            except pl.exceptions.PolarsError:
                raise TypeError from None
    if {left, right} & {pl.Binary(), pl.Object()} or pl.Duration in (left, right):
        raise TypeError
    return None
