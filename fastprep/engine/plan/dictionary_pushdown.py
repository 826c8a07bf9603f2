"""Evaluate expressions of one dictionary-encoded column on its dictionary instead of its rows."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import lru_cache

import polars as pl

from fastprep.names import to_hidden_name


class DictionaryPushdown:
    """Track the columns of a partition that are lookups by code. Polars prunes unused lookups."""

    def __init__(self, dictionaries: Mapping[str, pl.Series]) -> None:
        self._codes = {name: to_hidden_name(f"codes {name}") for name in dictionaries}
        """For each lookup column, the name of the column with its codes."""
        self._values = dict(dictionaries)
        """For each lookup column, its value for each code."""

    def decode_columns(self, plan: pl.LazyFrame) -> pl.LazyFrame:
        """Replace the codes in the encoded columns of `plan` by lookups."""
        lookups = (self._build_lookup(name, values) for name, values in self._values.items())
        return plan.rename(self._codes).with_columns_seq(lookups)

    def rewrite_expressions(
        self, columns: Mapping[str, pl.Expr], reads: Mapping[str, Collection[str]]
    ) -> list[pl.Expr]:
        """Return `columns`, with a lookup for each expression whose `reads` share their codes."""
        names_by_codes = defaultdict(list)
        for name in columns:
            code_columns = {self._codes.get(input_name) for input_name in reads[name]}
            names_by_codes[code_columns.pop() if len(code_columns) == 1 else None].append(name)
        row_wise_names = names_by_codes.pop(None, [])
        evaluated: dict[str, tuple[str, pl.Series]] = {}
        for codes, names in names_by_codes.items():
            inputs = {
                input_name: self._values[input_name] for name in names for input_name in reads[name]
            }
            table = pl.DataFrame(inputs).with_columns_seq(columns[name] for name in names)
            evaluated |= {name: (str(codes), table[name]) for name in names}
        self.invalidate_columns(row_wise_names)
        for name, (codes, values) in evaluated.items():
            self._codes[name], self._values[name] = codes, values
        return [
            self._build_lookup(name, evaluated[name][1]) if name in evaluated else expression
            for name, expression in columns.items()
        ]

    def invalidate_columns(self, names: Collection[str]) -> None:
        """Record that the columns `names` were overwritten row by row."""
        for name in names:
            self._codes.pop(name, None)

    def build_enum_lookups(self, names: Collection[str]) -> list[pl.Expr]:
        """Return Enum expressions for those of `names` that are string lookups."""
        encoded = {name: self._values[name].alias("") for name in self._codes if name in names}
        return [
            self._build_lookup(name, _to_enum(tuple(values.to_list())))
            for name, values in encoded.items()
            if values.dtype == pl.String
        ]

    def _build_lookup(self, name: str, values: pl.Series) -> pl.Expr:
        return pl.lit(values.alias("")).gather(pl.col(self._codes[name])).alias(name)


@lru_cache(maxsize=256)
def _to_enum(values: tuple[str | None, ...]) -> pl.Series:
    return pl.Series(values, dtype=pl.Enum(sorted({text for text in values if text is not None})))
