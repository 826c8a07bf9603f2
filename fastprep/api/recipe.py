"""`Recipe`: an unfitted sequence of steps, with column roles and read options."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self, Unpack, overload, override

import polars as pl

from fastprep.api.clean import CleanRun, build_table_output
from fastprep.api.fitted import Fitted
from fastprep.api.keywords import Paths, TrainKeywords
from fastprep.api.result import Result
from fastprep.api.roles import Roles
from fastprep.core.options import validate_options
from fastprep.engine.operators.output import RunMetrics
from fastprep.engine.operators.prepare import validate_table
from fastprep.engine.operators.sample import SampledTable
from fastprep.engine.plan.planner import PlanCache, plan_steps
from fastprep.engine.table import Table
from fastprep.errors import NoSuchMethodError, UsageError
from fastprep.io.filesystem.discovery import PathLike, read_text
from fastprep.io.read import ReadOptions
from fastprep.runtime.column_hints import ColumnUsage, find_raw_text_columns
from fastprep.runtime.fit import describe_references, fit_steps
from fastprep.runtime.keywords import Keywords
from fastprep.runtime.masking import MaskingRecipe
from fastprep.runtime.notices import collect_notices
from fastprep.runtime.options import TARGET_HINT, split_options
from fastprep.runtime.redaction import redact_quoted_values
from fastprep.runtime.reject_limit import validate_readable_sample
from fastprep.runtime.run import InputSpec, RunContext, RunOutcome, RunPlan, run_plan
from fastprep.serialization import recipe_file
from fastprep.step import Step
lazy from fastprep.core.equality import is_same_value
lazy from fastprep.io.write import write_text
lazy from fastprep.io.write.modes import Mode, NewColumns
lazy from fastprep.report.plan import describe_plan

# Maps a method that a recipe lacks to the call that replaces it.
_METHOD_REPLACEMENTS = {
    "fit_transform": "recipe.clean(data).data, whose result also has the `fitted` recipe",
    "fit_resample": "recipe.clean(data).data",
    **{
        name: f"recipe.fit(train).{name}(data), as it must be fitted first"
        for name in ("transform", "inverse_transform", "check")
    },
}


class Recipe:
    """A sequence of `steps`, which run in order.

    Selectors, and steps without `columns`, skip the `target` and `ids` columns. `read` holds read
    options. Every call that reads data also accepts those as keywords, and the run options
    `memory`, `threads`, `temp_dir`, `cluster`, `storage_options`, `references`, `mask_key` and
    `progress`.

    >>> import fastprep as fp, polars as pl
    >>> raw = pl.DataFrame({"kg": [2.0, 2.0, None, 6.0]})
    >>> fp.Recipe(fp.Dedupe(), fp.Impute()).clean(raw).data["kg"].to_list()
    [2.0, 4.0, 6.0]
    """

    def __init__(
        self,
        *steps: Step,
        target: str | None = None,
        ids: str | Sequence[str] = (),
        read: ReadOptions | Mapping[str, Any] | None = None,
    ) -> None:
        roles = validate_options(Roles, {"target": target, "ids": ids}, "The recipe")
        self.steps = steps
        self.target, self.ids = roles.target, roles.ids
        self.read = validate_options(ReadOptions, read or {}, "read")
        self.path: PathLike | None = None  # Set by `load`. No output may overwrite this file.
        _validate_steps(steps)

    @overload
    def clean(
        self,
        data: object,
        output: PathLike,
        rejects: PathLike | bool | None = None,
        **options: Unpack[TrainKeywords],
    ) -> Result[pl.LazyFrame]: ...
    @overload
    def clean(
        self,
        data: Paths,
        output: None = None,
        rejects: PathLike | bool | None = None,
        **options: Unpack[TrainKeywords],
    ) -> Result[pl.DataFrame]: ...
    @overload
    def clean[Frame](
        self,
        data: Frame,
        output: None = None,
        rejects: PathLike | bool | None = None,
        **options: Unpack[TrainKeywords],
    ) -> Result[Frame]: ...
    @overload
    def clean(
        self,
        data: object,
        output: PathLike | None,
        rejects: PathLike | bool | None = None,
        **options: Unpack[TrainKeywords],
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
        save_fitted: PathLike | None = None,
        keep_fitted: bool = True,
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
        """Fit the steps on `data`, a frame or one or more paths, and return the cleaned rows.

        `output` is a file or directory to write in `output_format`, partitioned by the columns
        `partition_by`. `mode` allows an existing directory to be replaced, whole or only in the
        partitions written. `rejects` is a file for the dropped rows, or True to keep them in the
        result. The run fails if they exceed `max_rejected`, a row count or a fraction.
        `changes` is a file for one row per changed value, or True to keep those in the result.
        `report` is a .html, .json or .txt file, which has no data values if `samples` is False.
        `save_fitted` is a fitted file to write. If `keep_fitted` is False, the result has no
        `fitted`, which saves sampling the input for `check`.

        `output` can also be a Delta table, or a database URI with `output_table`. There, `mode`
        "append" adds the rows of the files not yet loaded, and "upsert" keeps one row for each
        `key`: the greatest by `order_by`, or else the latest. In both, `rejects` is a directory.
        A column that the table lacks is an error, unless `new_columns` is "add".
        """
        run_options, read = split_options(options, self.read, self.clean)
        return CleanRun(
            input=self._build_input(data, read),
            options=run_options,
            add_steps=partial(self._fit_table, read=read),
            is_training=True,
            recipe_path=self.path,
            output=build_table_output(
                output, partition_by, output_format, mode, output_table, key, order_by, new_columns
            ),
            rejects=rejects,
            changes=changes,
            report=report,
            samples=samples,
            max_rejected=max_rejected,
            save_fitted=save_fitted,
            keep_fitted=keep_fitted,
        ).run()

    def fit(
        self, data: object, output: PathLike | None = None, **options: Unpack[Keywords]
    ) -> Fitted:
        """Fit the steps on `data` as `clean` does, without producing rows.

        `output` is a fitted file to write.
        """
        if output is not None and not isinstance(output, str | os.PathLike):
            raise UsageError(
                t"The second argument is the fitted file's path. {TARGET_HINT}",
                code="target_as_argument",
            )
        run_options, read = split_options(options, self.read, self.fit)
        input_spec = self._build_input(data, read)

        def execute(context: RunContext) -> RunOutcome[Fitted]:
            table = SampledTable(context.table.runner, context.table.source)
            table.references = context.table.references
            fitted = self._fit_table(table, read)
            validate_table(table)
            validate_readable_sample(table)
            masked_lineage = input_spec.trace_masked_lineage(table)
            notices = collect_notices(table, RunMetrics(), fitted.learned, masked_lineage)
            names = fitted.find_reference_columns(table)
            fitted = fitted.attach_training_data(table, fitted.trace_lineage(table), names)
            if writer := context.text_writers.get("fitted"):
                writer.write(fitted.to_json())
                notices += fitted.get_save_notices()
            return RunOutcome(fitted, notices)

        return run_plan(
            RunPlan(
                input=input_spec,
                options=run_options,
                execute=execute,
                text_outputs={"fitted": output},
                recipe_path=self.path,
            )
        )

    def explain(self, data: object, **options: Unpack[Keywords]) -> str:
        """Describe the columns and passes of `clean`, from a sample of `data`."""
        run_options, read = split_options(options, self.read)

        def execute(context: RunContext) -> RunOutcome[str]:
            table = context.table
            table.set_roles(self.target, self.ids)
            describe_references(table, self.steps)
            step_plans = plan_steps(self.steps, 0, table.table_schema)
            notices = list(table.source.notices)
            if self.masking is not None:
                notices = [redact_quoted_values(notice, table.source.schema) for notice in notices]
            return RunOutcome(describe_plan(table, self.steps, step_plans, notices))

        input_spec = self._build_input(data, read)
        return run_plan(RunPlan(input=input_spec, options=run_options, execute=execute))

    @classmethod
    def load(cls, path: PathLike, storage_options: dict[str, Any] | None = None) -> Self:
        """Read the YAML or JSON recipe file at `path`."""
        recipe = cls.from_yaml(read_text(path, storage_options), str(path))
        recipe.path = path
        return recipe

    @classmethod
    def from_yaml(cls, text: str, name: str = "The recipe") -> Self:
        """Parse the YAML `text`. `name` identifies it in errors."""
        return cls.from_dict(recipe_file.parse_yaml(text, name))

    @classmethod
    def from_dict(cls, data: object) -> Self:
        """Build a recipe from `data`, a mapping with the keys of a recipe file."""
        steps, keywords = recipe_file.parse_recipe_data(data)
        return cls(*steps, **keywords)

    def to_dict(self, defaults: bool = False) -> dict[str, Any]:
        """Return the data of the recipe file, with default step options if `defaults` is True."""
        return recipe_file.build_recipe_data(self.steps, self.target, self.ids, self.read, defaults)

    def to_yaml(self) -> str:
        """Return the text of the recipe file."""
        return recipe_file.dump_yaml(self.to_dict())

    def save(self, path: PathLike, storage_options: dict[str, Any] | None = None) -> None:
        """Write the recipe to `path` as YAML."""
        write_text(path, self.to_yaml(), storage_options)

    @override
    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Recipe):
            return NotImplemented
        return is_same_value(
            (self.steps, self.target, self.ids, self.read),
            (other.steps, other.target, other.ids, other.read),
        )

    @override
    def __repr__(self) -> str:
        read = self.read.model_dump(exclude_defaults=True)
        keywords = {"target": self.target, "ids": list(self.ids), "read": read}
        arguments = [repr(step) for step in self.steps]
        arguments += [f"{name}={value!r}" for name, value in keywords.items() if value]
        return f"Recipe({', '.join(arguments)})"

    if not TYPE_CHECKING:  # A type checker would accept every attribute name.

        def __getattr__(self, name):
            if replacement := _METHOD_REPLACEMENTS.get(name):
                raise NoSuchMethodError(
                    t"A recipe has no `{name}`. Use {replacement}.", code="no_such_method"
                )
            return object.__getattribute__(self, name)

    @property
    def masking(self) -> MaskingRecipe | None:
        return MaskingRecipe.from_steps(self.steps, self.target, self.ids)

    @cached_property
    def _plan_cache(self) -> PlanCache:
        return PlanCache()

    def _build_input(self, data: object, read: ReadOptions) -> InputSpec:
        return InputSpec(
            data,
            read,
            raw_text_columns=find_raw_text_columns(self.steps, self.target),
            hints=ColumnUsage(self.steps, self.ids),
            masking=self.masking,
        )

    def _fit_table(self, table: Table, read: ReadOptions) -> Fitted:
        table.set_roles(self.target, self.ids)
        roles = table.table_schema
        recipe = Recipe(*self.steps, target=roles.target, ids=roles.ids, read=read)
        schema = dict(table.source.schema)
        return Fitted(recipe, schema, {}, fit_steps(table, self.steps, self._plan_cache))


def _validate_steps(steps: Sequence[Step]) -> None:
    is_resampled = False
    for step_number, step in enumerate(steps, 1):
        if not isinstance(step, Step):
            raise UsageError(
                t"Step {step_number} is {step!r}, which is not a step. "
                t"Give each step as an argument: Recipe(Dedupe(), Impute()).",
                code="not_a_step",
            )
        if is_resampled and step.learns and not step.traits.training_only:
            raise UsageError(
                t"Step {step_number} ({step.key}) would learn from resampled rows. "
                t"Move it before the resampling.",
                code="fit_after_resampling",
            )
        is_resampled = is_resampled or step.traits.resamples
