"""Generators of new rows. Each produces any range of its rows deterministically."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import polars as pl

from fastprep.core.frames import build_frame
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.names import to_hidden_name
from fastprep.resampling.random import draw_uniform
from fastprep.resampling.smote import Synthesis, find_category_donors
from fastprep.steps.training._feature_space import ColumnInterpolator, FeatureSpace

# Hidden columns of a collected row: its class index, and the row numbers that it derives from.
CLASS = to_hidden_name("class")
PARENT = to_hidden_name("parent")
NEIGHBOR = to_hidden_name("neighbor")


class RowGenerator(Protocol):
    @property
    def count(self) -> int: ...

    def __call__(self, start: int, stop: int) -> pl.DataFrame: ...


@frozen_dataclass(eq=False)
class CopiedRows:
    """Copies of `rows`: sampled with replacement or, with no `seed`, repeated in order."""

    rows: pl.DataFrame
    count: int
    seed: tuple[int, ...] | None = None

    def __call__(self, start: int, stop: int) -> pl.DataFrame:
        if self.seed is None:
            return self.rows[np.arange(start, stop) % self.rows.height]
        draws = draw_uniform(self.seed, start, stop)
        draws *= self.rows.height
        return self.rows[pl.Series(draws.astype(np.uint32))]


class InterpolatedRows:
    """SMOTE's synthetic rows, interpolated between the `rows` of one class."""

    def __init__(self, rows: pl.DataFrame, space: FeatureSpace, plan: Synthesis) -> None:
        self.count = plan.count
        self._rows, self._plan = rows, plan
        self._interpolators = {name: ColumnInterpolator(rows[name]) for name in space.numeric}
        # With numeric features, a Boolean takes the nearer row's value, which keeps one-hot
        # columns consistent.
        self._rounded_columns = {
            name
            for name in space.categorical
            if rows.schema[name] == pl.Boolean and self._interpolators
        }
        self._donors = {
            name: find_category_donors(codes, plan)
            for name, codes in zip(space.categorical, space.to_category_codes(rows).T, strict=True)
            if name not in self._rounded_columns
        }

    def __call__(self, start: int, stop: int) -> pl.DataFrame:
        parent, neighbor, weight = self._plan.draw_segments(start, stop)
        nearer = np.where(weight < 0.5, parent, neighbor) if self._rounded_columns else parent
        parents = pl.Series(parent)
        first, second = parent.astype(np.intp), neighbor.astype(np.intp)
        columns = []
        for column in self._rows:
            if interpolator := self._interpolators.get(column.name):
                columns.append(interpolator.interpolate(first, second, weight))
            elif column.name in self._donors:
                columns.append(column.gather(self._donors[column.name].take(first)))
            else:
                columns.append(
                    column.gather(nearer if column.name in self._rounded_columns else parents)
                )
            if column.name == PARENT:
                columns.append(column.gather(neighbor).alias(NEIGHBOR))
        return build_frame(columns)


@frozen_dataclass(eq=False)
class ChainedRows:
    """The concatenated rows of several generators."""

    generators: Sequence[RowGenerator]

    @property
    def count(self) -> int:
        return sum(generator.count for generator in self.generators)

    def __call__(self, start: int, stop: int) -> pl.DataFrame:
        frames = []
        for generator in self.generators:
            if (first := max(start, 0)) < (last := min(stop, generator.count)):
                frames.append(generator(first, last))
            start, stop = start - generator.count, stop - generator.count
        return pl.concat(frames, how="diagonal")
