"""A reusable pytest suite that checks the contract of a built-in or custom step."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from fastprep.api.fitted import Fitted
from fastprep.api.recipe import Recipe
from fastprep.core.schema import TableSchema
from fastprep.engine.memory.budget import Budget
from fastprep.engine.plan.planner import plan_steps
from fastprep.errors import FastprepError, FastprepNotice, UsageError
from fastprep.names import col
from fastprep.report.run import Report
from fastprep.runtime.job import Job
from fastprep.runtime.options import RunOptions
from fastprep.step import Step
from fastprep.steps.rows.drop_missing import DropMissing


def create_partitioned_budget(
    data: pl.DataFrame, partition_count: int, spill: bool = False
) -> Budget:
    """Return a `memory` value that splits `data` into about `partition_count` partitions.

    If `spill` is True, every partition is written to disk.
    """
    partition_bytes = max(int(data.estimated_size()) // partition_count, 1)
    return Budget(
        partition_bytes,
        partition_bytes if spill else 1 << 30,
        0 if spill else 1 << 30,
        1 << 30,
        threads=2,
    )


def assert_frames_close(actual: pl.DataFrame, expected: pl.DataFrame) -> None:
    """Assert equal rows in equal order, within floating-point tolerance."""
    assert_frame_equal(actual, expected, rel_tol=1e-7, abs_tol=1e-9, categorical_as_str=True)


class StepContract:
    """Subclass this as `TestMyStep`, with a `step` and a small `data` frame that it changes.

    `target` and `ids` set the recipe's column roles, and `references` binds its reference tables.
    """

    step: ClassVar[Step]
    data: ClassVar[pl.DataFrame]
    target: ClassVar[str | None] = None
    ids: ClassVar[tuple[str, ...]] = ()
    references: ClassVar[Mapping[str, object] | None] = None
    exempt: ClassVar[Mapping[str, str]] = {}
    """The reason to skip each test that does not apply to the step, by test name."""

    @pytest.fixture(autouse=True)
    def _configure_test(self, request: pytest.FixtureRequest) -> Iterator[None]:
        if reason := self.exempt.get(request.function.__name__):
            pytest.skip(reason)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FastprepNotice)
            yield

    @property
    def recipe(self) -> Recipe:
        return Recipe(self.step, target=self.target, ids=self.ids)

    def test_is_documented(self) -> None:
        step_class = type(self.step)
        assert step_class.__doc__
        assert [
            name for name, field in step_class.model_fields.items() if not field.description
        ] == []

    def test_survives_yaml(self) -> None:
        loaded = Recipe.from_yaml(self.recipe.to_yaml())
        assert_frames_close(
            loaded.clean(self.data, references=self.references).data,
            self.recipe.clean(self.data, references=self.references).data,
        )

    def test_survives_json(self) -> None:
        fitted = self.recipe.fit(self.data, references=self.references)
        loaded = Fitted.from_json(fitted.to_json())
        assert loaded.to_json() == fitted.to_json()
        assert_frames_close(
            loaded.transform(self.data, references=self.references),
            fitted.transform(self.data, references=self.references),
        )
        assert_frames_close(
            loaded.clean(self.data, references=self.references).data,
            fitted.clean(self.data, references=self.references).data,
        )

    def test_fit_learns_what_clean_learns(self) -> None:
        cleaned, fitted = (
            self.recipe.clean(self.data, references=self.references).fitted,
            self.recipe.fit(self.data, references=self.references),
        )
        assert_frames_close(
            fitted.clean(self.data, references=self.references).data,
            cleaned.clean(self.data, references=self.references).data,
        )

    def test_lazy_input_agrees(self) -> None:
        result = self.recipe.clean(self.data, references=self.references)
        assert_frames_close(
            self.recipe.clean(self.data.lazy(), references=self.references).data.collect(),
            result.data,
        )
        lazy = result.fitted.transform(self.data.lazy(), references=self.references)
        assert_frames_close(
            lazy.collect(), result.fitted.transform(self.data, references=self.references)
        )

    @pytest.mark.parametrize("spill", [False, True], ids=["in memory", "spilled"])
    def test_partitions_change_nothing(self, spill: bool) -> None:
        unpartitioned = self.recipe.clean(self.data, rejects=True, references=self.references)
        memory = create_partitioned_budget(self.data, 3 if spill else 5, spill)
        partitioned = self.recipe.clean(
            self.data, rejects=True, memory=memory, references=self.references
        )
        assert_frames_close(partitioned.data, unpartitioned.data)
        assert_frames_close(
            partitioned.rejects.drop("_reason"), unpartitioned.rejects.drop("_reason")
        )
        assert _get_step_counts(partitioned.report) == _get_step_counts(unpartitioned.report)
        assert_frames_close(
            unpartitioned.fitted.transform(self.data, memory=memory, references=self.references),
            unpartitioned.fitted.transform(self.data, references=self.references),
        )

    def test_fused_equals_one_at_a_time(self) -> None:
        """Rows that an earlier step dropped must not affect the step."""
        # Each row is followed by a copy of the last one, which the first step drops.
        row_count = self.data.height
        interleaved = self.data[
            [row for index in range(row_count) for row in (index, row_count - 1)]
        ]
        interleaved = interleaved.with_columns(pl.Series("keep_row", [1, None] * row_count))
        roles: dict[str, Any] = {"target": self.target, "ids": (*self.ids, "keep_row")}
        fused = Recipe(DropMissing("keep_row"), self.step, **roles).clean(
            interleaved, references=self.references
        )
        assert_frames_close(
            fused.data,
            Recipe(self.step, **roles)
            .clean(interleaved.drop_nulls("keep_row"), references=self.references)
            .data,
        )

    def test_accounts_for_every_row(self) -> None:
        result = self.recipe.clean(self.data, rejects=True, references=self.references)
        report = result.report
        assert report.rows_in == self.data.height
        assert (report.rows_out, report.rows_rejected) == (
            result.data.height,
            result.rejects.height,
        )
        assert report.rows_in + report.rows_added == report.rows_out + report.rows_rejected
        assert not result.rejects["_reason"].has_nulls()
        assert report.source_reads == 1
        assert report.to_json()

    def test_transform_keeps_every_row_and_learns_nothing(self) -> None:
        fitted = self.recipe.fit(self.data, references=self.references)
        saved, transformed = (
            fitted.to_json(),
            fitted.transform(self.data, references=self.references),
        )
        assert transformed.height == self.data.height + self._count_multiplied_rows(self.data)
        assert transformed.schema == fitted.output_schema
        assert (
            fitted.transform(self.data.clear(), references=self.references).schema
            == transformed.schema
        )
        assert fitted.to_json() == saved

    def test_a_record_gets_the_values_of_its_row(self) -> None:
        fitted = self.recipe.fit(self.data, references=self.references)
        transformed = fitted.transform(self.data, references=self.references)
        try:
            records = [
                fitted.transform(row, references=self.references)
                for row in self.data.head(12).iter_rows(named=True)
            ]
        except UsageError as error:
            if error.code not in ("record_needs_other_rows", "record_multiplies_rows"):
                raise
        else:
            assert_frames_close(pl.DataFrame(records, transformed.schema), transformed.head(12))

    def test_transform_needs_no_target(self) -> None:
        fitted = self.recipe.fit(self.data, references=self.references)
        target = [] if self.target is None else [self.target]
        assert_frames_close(
            fitted.transform(self.data.drop(target), references=self.references),
            fitted.transform(self.data, references=self.references).drop(target),
        )

    def test_types_follow_from_the_recipe(self) -> None:
        table_schema = TableSchema.from_columns(self.data.schema, self.target, self.ids)
        with Job(RunOptions(references=self.references)) as job:
            schemas = {key: job.references.describe(key) for key in self.step.traits.reference_keys}
        table_schema = replace(table_schema, references=schemas)
        for op in plan_steps([self.step], 0, table_schema)[0].ops:
            table_schema = table_schema.apply_op(op)
        assert (
            self.step.learns_schema
            or self.recipe.clean(self.data, references=self.references).data.schema
            == table_schema.schema
        )

    @pytest.mark.parametrize("shape", ["no rows", "one row", "all missing"])
    def test_degenerate_input_gives_a_table_or_a_clear_error(self, shape: str) -> None:
        all_null = self.data.select(
            pl.when(False).then(col(name)).alias(name) for name in self.data.columns
        )
        data = {
            "no rows": self.data.clear(),
            "one row": self.data.head(1),
            "all missing": all_null,
        }[shape]
        try:
            result = self.recipe.clean(data, references=self.references)
        except FastprepError as error:
            if error.__cause__ is not None:  # A wrapped library error, not the step's own check.
                raise
        else:
            report = result.report
            assert data.height + report.rows_added == result.data.height + report.rows_rejected
            loaded = Fitted.from_json(result.fitted.to_json())
            transformed = loaded.transform(data, references=self.references)
            assert transformed.height == data.height + self._count_multiplied_rows(data)

    def _count_multiplied_rows(self, data: pl.DataFrame) -> int:
        if not self.step.traits.multiplies_rows:
            return 0
        return self.recipe.clean(data, references=self.references).report.rows_added


def _get_step_counts(report: Report) -> list[tuple[int, int, int]]:
    return [(step.rows_dropped, step.rows_added, step.cells_changed) for step in report.steps]
