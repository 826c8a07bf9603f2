"""Resampling of rows in memory, with NumPy or imbalanced-learn."""

from collections.abc import Callable, Sequence
from dataclasses import field
from typing import Any

import numpy as np
import polars as pl

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.errors import DataError
from fastprep.messages import Message
from fastprep.neighbors.index import NeighborIndex
from fastprep.resampling import imblearn, smote, undersampling
from fastprep.steps.training._classes import Classes
from fastprep.steps.training._feature_space import FeatureSpace
from fastprep.steps.training._new_rows import (
    CLASS,
    PARENT,
    ChainedRows,
    CopiedRows,
    InterpolatedRows,
    RowGenerator,
)

SMOTE_K, BORDERLINE_M, ENN_K = 5, 10, 3
_ALL_ROWS = "the table"


@frozen_dataclass(eq=False)
class ResamplingResult:
    """The rows to add and drop, and the resulting class sizes."""

    sizes: np.ndarray
    new: Sequence[RowGenerator] = ()
    dropped: pl.Expr | np.ndarray | None = None
    """A mask expression, or the positions of the rows."""


@frozen_dataclass(eq=False)
class InMemoryResampler:
    """`rows` holds the classes that grow or, if the method needs them, all classes."""

    rows: pl.DataFrame
    classes: Classes
    space: FeatureSpace
    target_sizes: np.ndarray
    seed: int
    add_notice: Callable[[str], None] = field(repr=False)

    def copy_rows(self, is_random: bool) -> ResamplingResult:
        new = [
            CopiedRows(
                self._get_class_rows(class_index).drop(CLASS),
                count,
                (self.seed, class_index) if is_random else None,
            )
            for class_index, count in self._list_growing_classes()
        ]
        return ResamplingResult(self.target_sizes, new)

    def synthesize_rows(self, variant: str, k: int | None, m: int | None) -> ResamplingResult:
        k = k or SMOTE_K
        self._report_small_classes(k)
        table_index = self.space.build_index(self.rows, _ALL_ROWS) if variant != "smote" else None
        sizes, new = self.classes.sizes.copy(), []
        for class_index, count in self._list_growing_classes():
            rows = self._get_class_rows(class_index)
            parent_options = (
                {}
                if table_index is None
                else self._select_parents(variant, table_index, class_index, count, k, m)
            )
            index = self.space.build_class_index(rows, self.classes.format_labels(class_index))
            plan = smote.plan_synthesis(index, count, k, (self.seed, class_index), **parent_options)
            new.append(InterpolatedRows(rows, self.space, plan))
            sizes[class_index] += plan.count
        return ResamplingResult(sizes, new)

    def remove_by_neighbors(
        self, rule: str, k: int | None, oversampled: ResamplingResult | None = None
    ) -> ResamplingResult:
        """Drop rows by Tomek links or ENN. The minority class is exempt, unless `oversampled`."""
        rows, original_count = self.rows, self.rows.height
        if oversampled is not None and (synthetic := ChainedRows(oversampled.new)).count:
            rows = pl.concat([rows, synthetic(0, synthetic.count)], how="diagonal")
        labels, index = rows[CLASS].to_numpy(), self.space.build_index(rows, _ALL_ROWS)
        exempt_class = self.classes.minority_index if oversampled is None else len(self.classes)
        is_droppable = labels != exempt_class
        if rule == "tomek":
            links = undersampling.find_tomek_links(index, labels)
            dropped = links[is_droppable[links]]
        else:
            dropped = undersampling.find_enn_removals(
                index, labels, np.flatnonzero(is_droppable), k or ENN_K
            )
        kept = np.ones(rows.height, bool)
        kept[dropped] = False
        new = rows[original_count:].filter(pl.Series(kept[original_count:]))
        sizes = np.bincount(labels[kept], minlength=len(self.classes))
        return ResamplingResult(
            sizes, [CopiedRows(new, new.height)], dropped[dropped < original_count]
        )

    def run_imblearn(
        self, method: str, k: int | None, m: int | None, options: dict[str, Any]
    ) -> ResamplingResult:
        """Resample with the imbalanced-learn sampler for `method`."""
        rows, space, sizes = self.rows, self.space, self.classes.sizes
        direction = imblearn.get_sampling_direction(method)
        resized_classes = np.flatnonzero(self.target_sizes != sizes)
        if direction == "grows" and space.names and len(resized_classes):
            if not (max_k := int(sizes[resized_classes].min()) - 1):
                labels = self.classes.format_labels(resized_classes[sizes[resized_classes] == 1])
                raise DataError(
                    t"There is one row of {labels}, and imbalanced-learn needs two. "
                    t"Use backend='numpy', which copies it.",
                    code="class_too_small",
                )
            self._report_small_classes(k or SMOTE_K, applies_to_all=True)
            k = max_k if max_k < (k or SMOTE_K) else k
        class_indices = rows[CLASS].to_numpy()
        numbers, codes = space.to_numeric_array(rows, _ALL_ROWS), space.to_category_codes(rows)
        targets = None
        if direction != "cleans":
            targets = {int(index): int(self.target_sizes[index]) for index in resized_classes}
        sampler_result = imblearn.resample(
            method,
            numbers,
            codes,
            class_indices.astype(np.int64),
            sizes=targets,
            k=k,
            m=m,
            seed=self.seed,
            options=options,
        )
        frames = [
            rows[sampler_result.copied],
            self._convert_points_to_rows(sampler_result, numbers, codes),
        ]
        gained = np.bincount(pl.concat(frame[CLASS] for frame in frames), minlength=len(sizes))
        lost = np.bincount(class_indices[sampler_result.dropped], minlength=len(sizes))
        new = [CopiedRows(frame, frame.height) for frame in frames]
        return ResamplingResult(sizes + gained - lost, new, sampler_result.dropped)

    def _convert_points_to_rows(
        self, sampler_result: imblearn.SamplerResult, numbers: np.ndarray, codes: np.ndarray
    ) -> pl.DataFrame:
        """Convert new points to rows. Other columns come from the nearest row of the class."""
        space, rows = self.space, self.rows.drop(PARENT, strict=False)
        if not len(sampler_result.labels):
            return rows.clear()
        labels, donors = rows[CLASS].to_numpy(), np.empty(len(sampler_result.labels), np.int64)
        other_columns = rows.drop(space.names)
        for class_index in np.unique(sampler_result.labels):
            class_rows, is_new_in_class = (
                np.flatnonzero(labels == class_index),
                sampler_result.labels == class_index,
            )
            donors[is_new_in_class] = class_rows[0]
            if other_columns.width > 2:  # More than the target and its class index.
                index = NeighborIndex(
                    numbers[class_rows],
                    codes[class_rows],
                    smote.compute_category_mismatch(numbers[class_rows]),
                )
                donors[is_new_in_class] = class_rows[
                    index.query(
                        sampler_result.numbers[is_new_in_class],
                        1,
                        codes=sampler_result.codes[is_new_in_class],
                    ).rows[:, 0]
                ]
        columns = [
            space.from_numeric_array(rows[name], values)
            for name, values in zip(space.numeric, sampler_result.numbers.T, strict=True)
        ]
        for name, known_codes, new_codes in zip(
            space.categorical, codes.T, sampler_result.codes.T, strict=True
        ):
            columns.append(
                rows[name].gather(np.unique(known_codes, return_index=True)[1][new_codes])
            )
        return other_columns[donors].hstack(columns)

    def _select_parents(
        self,
        variant: str,
        table_index: NeighborIndex,
        class_index: int,
        count: int,
        k: int,
        m: int | None,
    ) -> dict[str, np.ndarray]:
        """Return the `plan_synthesis` options that select or weight a class's parent rows."""
        labels = self.rows[CLASS].to_numpy()
        neighbor_count = k if variant == "adasyn" else m or BORDERLINE_M
        other_class_fractions = smote.compute_other_class_fractions(
            table_index, labels, np.flatnonzero(labels == class_index), neighbor_count
        )
        if variant == "adasyn" and other_class_fractions.any():
            return {"counts_per_row": smote.compute_adasyn_counts(other_class_fractions, count)}
        if variant == "borderline" and len(
            parents := smote.find_borderline_rows(other_class_fractions)
        ):
            return {"parents": parents}
        text = (
            t"No row of {self.classes.format_labels(class_index)} is on a border with another "
            t"class, so its new rows are those of plain SMOTE."
        )
        self.add_notice(Message(text, code="no_borderline_rows"))
        return {}

    def _list_growing_classes(self) -> list[tuple[int, int]]:
        counts = (self.target_sizes - self.classes.sizes).tolist()
        return [(class_index, count) for class_index, count in enumerate(counts) if count > 0]

    def _get_class_rows(self, class_index: int) -> pl.DataFrame:
        is_only_class = self.rows.height == self.classes.sizes[class_index]
        return (
            self.rows if is_only_class else self.rows.filter(self.rows[CLASS] == class_index)
        ).rechunk()

    def _report_small_classes(self, k: int, applies_to_all: bool = False) -> None:
        sizes = self.classes.sizes
        is_small = (self.target_sizes > sizes) & (sizes <= k)
        for size in np.unique(sizes[is_small]):
            class_labels = self.classes.format_labels(np.flatnonzero(is_small & (sizes == size)))
            if size == 1:
                text = t"There is one row of {class_labels}, so new rows are copies of it."
            else:
                scope = "" if applies_to_all else " there"
                text = (
                    t"There are {size} rows of {class_labels}, "
                    t"so k is lowered to {size - 1}{scope}."
                )
            self.add_notice(Message(text, code="class_too_small"))
