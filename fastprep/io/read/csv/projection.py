"""Choose the columns to parse when a scan does not use them all."""

from collections.abc import Mapping
from typing import Self

import polars as pl

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.io.read.csv.layout import CsvLayout
from fastprep.io.read.csv.validation import find_empty_rows
from fastprep.io.read.fragment import ColumnReadSpec


@frozen_dataclass
class Projection:
    """The used columns, and one unused column that tells data rows from skipped lines."""

    used_specs: Mapping[str, ColumnReadSpec]
    indices: tuple[int, ...]
    """The columns to parse, in ascending order."""
    probe_name: str
    """The first unused column. It is parsed as text."""

    @classmethod
    def from_specs(cls, layout: CsvLayout, columns: Mapping[str, ColumnReadSpec]) -> Self | None:
        """Return None if a projection would omit no column of `layout`."""
        unused_names = [
            name for name in layout.names if name in columns and columns[name].is_unused
        ]
        if len(unused_names) < 2:
            return None
        omitted_names = set(unused_names[1:])
        return cls(
            {name: spec for name, spec in columns.items() if not spec.is_unused},
            tuple(index for index, name in enumerate(layout.names) if name not in omitted_names),
            unused_names[0],
        )

    def may_have_skipped_rows(self, frame: pl.DataFrame, layout: CsvLayout) -> bool:
        """Return whether only the omitted columns could tell a row from a header or empty row."""
        probe = frame.get_column(self.probe_name).alias("")
        if layout.header:
            labels = dict(zip(layout.names, layout.header, strict=False))
            if probe.eq_missing(labels.get(self.probe_name) or None).any():
                return True
        return probe.has_nulls() and (frame.width == 1 or find_empty_rows(frame) is not None)
