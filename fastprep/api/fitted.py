"""`Fitted`: a recipe with its learned values and frozen column formats."""

from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self, Unpack, overload, override

import polars as pl

from fastprep import ops
from fastprep.analysis.drift import DriftReference
from fastprep.api.clean import CleanRun, build_table_output
from fastprep.api.keywords import CleanKeywords, ModeKeywords, OutputKeywords, Paths
from fastprep.api.result import Result
from fastprep.core.forking import validate_process
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.core.mask_key import use_mask_key
from fastprep.core.schema import TableSchema
from fastprep.engine.operators.sample import SampledTable
from fastprep.engine.plan.columns import ColumnTracer, trace_stages
from fastprep.engine.plan.stages import Stage
from fastprep.engine.table import READ_STEP_INDEX, Table
from fastprep.errors import DataError, NoSuchMethodError, UsageError, emit_notices
from fastprep.io.filesystem.discovery import PathLike, read_text
from fastprep.io.interop.results import is_column_mapping
from fastprep.io.read import ReadOptions
from fastprep.runtime.fit import FittedStep
from fastprep.runtime.inverse import invert_steps
from fastprep.runtime.keywords import Keywords
from fastprep.runtime.masking import MaskingRecipe, validate_saved_state
from fastprep.runtime.notices import build_save_notices
from fastprep.runtime.options import RunOptions, split_options
from fastprep.runtime.private_columns import Lineage
from fastprep.runtime.redaction import redact_learned
from fastprep.runtime.replay import raise_on_bad_rows, replay_steps
from fastprep.runtime.run import InputSpec
from fastprep.runtime.transform import run_transform
from fastprep.serialization import fitted_file
from fastprep.step import build_step_labels
lazy from fastprep.api.check import run_check
lazy from fastprep.api.recipe import Recipe
lazy from fastprep.io.read import RecordReader
lazy from fastprep.io.write import write_text
lazy from fastprep.io.write.modes import Mode, NewColumns
lazy from fastprep.report.check import Check
lazy from fastprep.runtime.record_ops import RecordTransformerCache, bind_record_ops
lazy from fastprep.runtime.records import RecordTransformer


@frozen_dataclass(repr=False, eq=False)
class Fitted:
    """An immutable fitted recipe, from `Recipe.fit`, `Result.fitted` or `Fitted.load`."""

    recipe: Recipe
    """The recipe that was fitted. `fitted.recipe.fit(data)` fits it again."""
    schema: dict[str, pl.DataType]
    """The columns of the training data."""
    reading: dict[str, Any]
    """The format in which each of those columns was read."""
    learned: Sequence[FittedStep]
    reference: Mapping[str, Any] = field(default_factory=dict)
    """Summaries of the training data, for `check`."""
    path: PathLike | None = None
    """The file that it was loaded from, which no output may overwrite."""

    @overload
    def clean(
        self,
        data: object,
        output: PathLike,
        rejects: PathLike | bool | None = None,
        **options: Unpack[CleanKeywords],
    ) -> Result[pl.LazyFrame]: ...
    @overload
    def clean(
        self,
        data: Paths,
        output: None = None,
        rejects: PathLike | bool | None = None,
        **options: Unpack[CleanKeywords],
    ) -> Result[pl.DataFrame]: ...
    @overload
    def clean[Frame](
        self,
        data: Frame,
        output: None = None,
        rejects: PathLike | bool | None = None,
        **options: Unpack[CleanKeywords],
    ) -> Result[Frame]: ...
    @overload
    def clean(
        self,
        data: object,
        output: PathLike | None,
        rejects: PathLike | bool | None = None,
        **options: Unpack[CleanKeywords],
    ) -> Result[Any]: ...
    def clean(
        self,
        data: object,
        output: PathLike | None = None,
        rejects: PathLike | bool | None = None,
        *,
        changes: PathLike | bool | None = None,
        report: PathLike | None = None,
        samples: bool = True,
        max_rejected: float | str | None = None,
        partition_by: str | Sequence[str] = (),
        output_format: str | None = None,
        mode: Mode | None = None,
        output_table: str | None = None,
        key: str | Sequence[str] = (),
        order_by: str | Sequence[str] = (),
        new_columns: NewColumns = "raise",
        **options: Unpack[Keywords],
    ) -> Result[Any]:
        """Clean `data` with the learned values. It drops rows, but never resamples.

        The parameters are those of `Recipe.clean`.
        """
        run_options, read = split_options(options, self.recipe.read, self.clean)
        return CleanRun(
            input=InputSpec(data, read, self.reading, self._unused_columns, masking=self._masking),
            options=run_options,
            add_steps=partial(self._add_steps, drop_rows=True),
            is_training=False,
            fitted=self,
            recipe_path=self.path,
            output=build_table_output(
                output, partition_by, output_format, mode, output_table, key, order_by, new_columns
            ),
            rejects=rejects,
            changes=changes,
            report=report,
            samples=samples,
            max_rejected=max_rejected,
        ).run()

    @overload
    def transform(
        self, data: object, output: PathLike, **options: Unpack[OutputKeywords]
    ) -> pl.LazyFrame: ...
    @overload
    def transform(
        self, data: Paths, output: None = None, **options: Unpack[OutputKeywords]
    ) -> pl.LazyFrame: ...
    @overload
    def transform(
        self, data: Mapping[str, object], output: None = None, **options: Unpack[OutputKeywords]
    ) -> dict[str, Any]: ...
    @overload
    def transform[Frame](
        self, data: Frame, output: None = None, **options: Unpack[OutputKeywords]
    ) -> Frame: ...
    @overload
    def transform(
        self, data: object, output: PathLike | None, **options: Unpack[OutputKeywords]
    ) -> Any: ...
    def transform(
        self,
        data: Any,
        output: PathLike | None = None,
        *,
        partition_by: str | Sequence[str] = (),
        output_format: str | None = None,
        mode: Mode | None = None,
        output_table: str | None = None,
        key: str | Sequence[str] = (),
        order_by: str | Sequence[str] = (),
        new_columns: NewColumns = "raise",
        **options: Unpack[Keywords],
    ) -> Any:
        """Apply the steps to `data`, keeping every row in order. The target column is optional.

        Return the input's type: a frame for a frame, a dict for one record, a list for a list of
        dicts, and a `LazyFrame` for a path. With `output`, write the rows as `Recipe.clean` does
        and return a lazy scan of them, or None for standard output.
        """
        table_output = build_table_output(
            output, partition_by, output_format, mode, output_table, key, order_by, new_columns
        )
        is_record = self._is_record(data, output)
        if is_record and not options and self._masking is None:
            return self._record_transformer.transform(data)
        run_options, read = split_options(options, self.recipe.read, self.transform)
        if is_record:
            return self._transform_record(data, read, run_options)
        input_spec = InputSpec(
            data, read, self.reading, self.optional_columns, masking=self._masking
        )
        add_ops = partial(self._add_steps, drop_rows=False)
        return run_transform(input_spec, run_options, add_ops, table_output, self.path)

    @overload
    def inverse_transform(
        self, data: object, output: PathLike, **options: Unpack[ModeKeywords]
    ) -> pl.LazyFrame: ...
    @overload
    def inverse_transform(
        self, data: Paths, output: None = None, **options: Unpack[ModeKeywords]
    ) -> pl.LazyFrame: ...
    @overload
    def inverse_transform(
        self, data: Mapping[str, object], output: None = None, **options: Unpack[ModeKeywords]
    ) -> dict[str, Any]: ...
    @overload
    def inverse_transform[Frame](
        self, data: Frame, output: None = None, **options: Unpack[ModeKeywords]
    ) -> Frame: ...
    @overload
    def inverse_transform(
        self, data: object, output: PathLike | None, **options: Unpack[ModeKeywords]
    ) -> Any: ...
    def inverse_transform(
        self,
        data: object,
        output: PathLike | None = None,
        *,
        mode: Mode | None = None,
        **options: Unpack[Keywords],
    ) -> Any:
        """Undo the invertible steps, in reverse order, on the columns that `data` has.

        `output`, `mode` and the return type are as in `transform`.
        """
        if self._is_record(data, output):
            return self.inverse_transform(pl.DataFrame([data]), **options).row(0, named=True)
        run_options, read = split_options(options, caller=self.inverse_transform)
        table_output = build_table_output(output, mode=mode)
        return run_transform(
            InputSpec(data, read), run_options, self._add_inverse_steps, table_output, self.path
        )

    def check(
        self,
        data: object,
        output: PathLike | None = None,
        *,
        max_missing: float | str = "5%",
        max_unseen: float | str = "1%",
        max_out_of_range: float | str = "1%",
        max_shift: float | str = 0.1,
        max_invalid: float | str = "1%",
        ignore: str | Sequence[str] = (),
        samples: bool = True,
        **options: Unpack[Keywords],
    ) -> Check:
        """Check `data` for drift from the training data. The result is false if a limit is passed.

        The limits apply to each column but those in `ignore`: `max_missing` to the rise in the
        null fraction, `max_unseen` to unseen categories, `max_out_of_range` to values outside the
        training range, `max_shift` to the distance between distributions, and `max_invalid` to
        unparsable values, if `clean` would reject them instead of failing. `output` is a .html,
        .json or .txt file to write. If `samples` is False, the result has no data values.
        """
        limits = {
            "max_missing": max_missing,
            "max_unseen": max_unseen,
            "max_out_of_range": max_out_of_range,
            "max_shift": max_shift,
            "max_invalid": max_invalid,
            "ignore": ignore,
        }
        run_options, read = split_options(options, self.recipe.read, self.check)
        return run_check(self, data, output, limits, samples, run_options, read)

    @property
    def optional_columns(self) -> tuple[str, ...]:
        """The input columns that `transform` does not require: the target, and unused ones."""
        return tuple(
            name
            for name in self.schema
            if name == self.recipe.target or name in self._unused_columns
        )

    @property
    def used_columns(self) -> tuple[str, ...]:
        """The input columns that a step reads or that reach the output."""
        return tuple(name for name in self.schema if name not in self._unused_columns)

    @cached_property
    def output_schema(self) -> pl.Schema:
        """The columns that `transform` returns."""
        table_schema = self._input_schema
        for _, op, _ in replay_steps(self.learned, table_schema, drop_rows=False):
            table_schema = table_schema.apply_op(op)
        return pl.Schema(table_schema.schema)

    @classmethod
    def load(cls, path: PathLike, storage_options: dict[str, Any] | None = None) -> Self:
        """Read the fitted file at `path`."""
        return replace(cls.from_json(read_text(path, storage_options), str(path)), path=path)

    @classmethod
    def from_json(cls, text: str, name: str = "The text") -> Self:
        """Parse the `text` of a fitted file. `name` identifies it in errors."""
        validate_process()
        data = fitted_file.parse_fitted_file(text, name)
        with fitted_file.translate_damage_errors(text, name):
            recipe = Recipe.from_dict(data["recipe"])
            learned = [
                FittedStep(step, tuple(entry["columns"]), entry["state"], tuple(entry["notices"]))
                for step, entry in zip(recipe.steps, data["learned"], strict=True)
            ]
            fitted = cls(recipe, data["schema"], data["reading"], learned, data["reference"])
            # Build the reader and the ops once, so that an inconsistent file fails at load.
            fitted._create_record_transformer(recipe.read)
            fitted.build_ops(fitted._input_schema, drop_rows=True)
        return fitted

    def to_json(self) -> str:
        """Return the text of the fitted file."""
        if self._masking is not None:
            validate_saved_state(self.learned, self.trace_lineage())
        data = fitted_file.FittedData(
            # With every option written, a later change of default cannot change the meaning.
            recipe=self.recipe.to_dict(defaults=True),
            schema=self.schema,
            reading=self.reading,
            learned=[
                {"columns": step.columns, "state": step.state, "notices": step.notices}
                for step in self.learned
            ],
            reference=self.reference,
        )
        return fitted_file.format_fitted_file(data)

    def save(self, path: PathLike, storage_options: dict[str, Any] | None = None) -> None:
        """Write the fitted file to `path`."""
        write_text(path, self.to_json(), storage_options)
        emit_notices(self.get_save_notices())

    def get_save_notices(self, lineage: Lineage | None = None) -> list[str]:
        """Return a notice for each step whose saved state has rows or private values."""
        return build_save_notices(self.learned, lineage or self.trace_lineage())

    def trace_lineage(self, table: Table | None = None) -> Lineage:
        """Trace the columns through the stages of `table`, or else through a replay."""
        if table is not None:
            # The input of `clean` can have extra columns, and lack the target.
            table_schema = TableSchema(dict(table.source.schema), self.recipe.target)
            return Lineage(table_schema, self.recipe.steps, table.declared_stages)
        stages, table_schema = [], self._input_schema
        for step_index, op, _ in replay_steps(self.learned, table_schema, drop_rows=True):
            stages.append(Stage(step_index, op, table_schema, table_schema.apply_op(op)))
            table_schema = stages[-1].after
        return Lineage(self._input_schema, self.recipe.steps, stages)

    def find_reference_columns(self, table: Table) -> tuple[str, ...]:
        """Return the input columns of the training `table` that the drift reference covers."""
        # Replaying the steps of a wide table is slow, and needless if training used every column.
        has_unused = bool(trace_stages(table.declared_stages, table.table_schema).unused)
        return self.used_columns if has_unused else tuple(self.schema)

    def attach_training_data(
        self, table: SampledTable, lineage: Lineage, names: Sequence[str]
    ) -> Self:
        """Return a redacted copy with `table`'s column formats and the reference of `names`."""
        reference = DriftReference(table, names, self.recipe.ids, lineage, self.learned)
        learned = [redact_learned(step, lineage, index) for index, step in enumerate(self.learned)]
        schema, reading = dict(self.schema), table.source.freeze()
        for name in table.skipped_columns.difference(names):
            if table.source.may_change_type(name) and not schema[name].is_nested():
                # Its type is unverified, so a later run that keeps rejects reads it as text.
                schema[name], reading["columns"][name] = (
                    pl.String(),
                    {"type": "String", "raw": True},
                )
        return replace(self, schema=schema, reading=reading, learned=learned, reference=reference)

    def build_ops(self, table_schema: TableSchema, *, drop_rows: bool) -> list[tuple[int, ops.Op]]:
        """Return the ops for an input of `table_schema`, each with the index of its step."""
        target, input_ops = self.recipe.target, list[ops.Op]()
        # The steps expect the training schema, though they read none of these columns.
        if absent_names := self._unused_columns.difference(table_schema.schema, [target]):
            input_ops.append(
                ops.Set({name: pl.lit(None, self.schema[name]) for name in absent_names})
            )
            table_schema = table_schema.apply_op(input_ops[0])
        input_ops.append(reorder := self._build_reorder_op(table_schema))
        absent = None if target is None or target in table_schema.schema else self.schema[target]
        table_schema = replace(table_schema.apply_op(reorder), target=target, ids=self.recipe.ids)
        replayed = replay_steps(self.learned, table_schema, drop_rows=drop_rows, absent=absent)
        step_ops = [(index, op) for index, op, _ in replayed]
        return [*((READ_STEP_INDEX, op) for op in input_ops), *step_ops]

    @override
    def __repr__(self) -> str:
        return f"Fitted({self.recipe!r})"

    if not TYPE_CHECKING:  # A type checker would accept every attribute name.

        def __getattr__(self, name):
            if name in ("fit", "fit_transform"):
                raise NoSuchMethodError(
                    t"A fitted recipe has no `{name}`. Use fitted.transform(data), or fit again "
                    t"with fitted.recipe.fit(data).",
                    code="no_such_method",
                )
            return object.__getattribute__(self, name)

    @override
    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    @property
    def _input_schema(self) -> TableSchema:
        return TableSchema.from_columns(self.schema, self.recipe.target, self.recipe.ids)

    @cached_property
    def _unused_columns(self) -> frozenset[str]:
        """The input columns that a step drops before any step reads them."""
        tracer = ColumnTracer(self._input_schema, sort_reads_all_columns=False)
        for _, op, _ in replay_steps(self.learned, self._input_schema, drop_rows=True):
            tracer.trace_op(op, tracer.table_schema.apply_op(op))
        return frozenset(tracer.unused)

    @cached_property
    def _record_transformer(self) -> RecordTransformer:
        return self._create_record_transformer(self.recipe.read)

    @cached_property
    def _record_transformer_cache(self) -> RecordTransformerCache:
        return RecordTransformerCache()

    @cached_property
    def _masking(self) -> MaskingRecipe | None:
        return self.recipe.masking

    def _transform_record(
        self, record: Mapping[str, Any], read: ReadOptions, options: RunOptions
    ) -> dict[str, Any]:
        try:
            with use_mask_key(options.mask_key):
                return self._get_record_transformer(read, options).transform(record)
        except DataError as error:
            if self._masking is not None:
                self._masking.redact_error(error, self.schema)
            raise

    def _is_record(self, data: object, output: PathLike | None) -> bool:
        if not isinstance(data, Mapping):
            return False
        # Lists are columns, unless each fitted column among them holds lists.
        if is_column_mapping(data) and any(
            name in self.schema and not self.schema[name].is_nested() for name in data
        ):
            return False
        if output is not None:
            raise UsageError(
                t"One record returns a dict. To write it to an `output`, put it in a list.",
                code="record_with_output",
            )
        return True

    def _get_record_transformer(self, read: ReadOptions, options: RunOptions) -> RecordTransformer:
        create_transformer = partial(self._create_record_transformer, read, options)
        return self._record_transformer_cache.get_or_create(read, options, create_transformer)

    def _create_record_transformer(
        self, read: ReadOptions, options: RunOptions | None = None
    ) -> RecordTransformer:
        validate_process()
        build_ops = partial(self.build_ops, drop_rows=False)
        return RecordTransformer(
            RecordReader(self.reading, read, self.optional_columns),
            build_step_labels(self.recipe.steps),
            partial(bind_record_ops, self.recipe.steps, build_ops, options or RunOptions()),
        )

    def _add_steps(self, table: Table, *, drop_rows: bool) -> Self:
        table.step_labels = build_step_labels(self.recipe.steps)
        if not drop_rows:
            raise_on_bad_rows(table)
        for step_index, op in self.build_ops(table.table_schema, drop_rows=drop_rows):
            table.add_op(step_index, op)
        return self

    def _add_inverse_steps(self, table: Table) -> None:
        table.step_labels = build_step_labels(self.recipe.steps)
        invert_steps(table, self.learned, self._input_schema)
        table.add_op(READ_STEP_INDEX, self._build_reorder_op(table.table_schema))

    def _build_reorder_op(self, table_schema: TableSchema) -> ops.Keep:
        """Put the columns in training order, which a downstream model depends on."""
        training_names = [name for name in self.schema if name in table_schema.schema]
        return ops.Keep(list(dict.fromkeys([*training_names, *table_schema.schema])))
