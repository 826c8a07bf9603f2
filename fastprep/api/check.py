"""The run of `Fitted.check`, which compares a batch with the training data."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import polars as pl

from fastprep.analysis.drift.batch import (
    BatchStatistics,
    compute_batch_statistics,
    to_raw_read_schema,
)
from fastprep.analysis.drift.compare import ColumnComparison, DriftLimits
from fastprep.analysis.drift.privacy import ColumnPrivacy
from fastprep.core.options import validate_options
from fastprep.errors import UsageError
from fastprep.io.filesystem.discovery import PathLike
from fastprep.io.read import ReadOptions
from fastprep.names import find_column, match_column
from fastprep.parsing.column_format import ColumnFormat
from fastprep.report.check import Check, ColumnCheck, DriftChange
from fastprep.report.document import infer_report_format
from fastprep.report.formatting import format_recipe_name, format_source_name
from fastprep.runtime.options import RunOptions
from fastprep.runtime.run import InputSpec, RunContext, RunOutcome, RunPlan, run_plan
lazy from fastprep.api.fitted import Fitted
lazy from fastprep.steps.values.cast import Cast


def run_check(
    fitted: Fitted,
    data: object,
    output: PathLike | None,
    limit_arguments: Mapping[str, object],
    samples: bool,
    run_options: RunOptions,
    read: ReadOptions,
) -> Check:
    limits = validate_options(DriftLimits, limit_arguments, "check")
    if not fitted.reference or not fitted.reference.get("sampled"):
        raise UsageError(
            t"This fit has no summaries of training rows. Fit the recipe on some rows.",
            code="no_drift_reference",
        )
    ignored_names = {match_column(name, fitted.schema) for name in limits.ignore}
    report_format = None if output is None else infer_report_format(output)
    lineage = fitted.trace_lineage()
    privacy = {
        name: ColumnPrivacy.from_lineage(name, lineage, fitted.learned) for name in fitted.schema
    }
    with _translate_reference_errors():
        input_spec = InputSpec(
            data,
            read,
            to_raw_read_schema(fitted.reading),
            list(fitted.schema),
            masking=fitted.recipe.masking,
        )
        # The reference omits unused columns, unless it is of version 1.
        omitted_names = fitted.schema.keys() - {*fitted.used_columns, *fitted.reference["columns"]}
        ignored_names.update(omitted_names, fitted.reference.get("unsampled", ()))
        references = {
            name: fitted.reference["columns"][name]
            for name in fitted.schema
            if name not in ignored_names
        }
        quotable_names = {
            name
            for name, reference in references.items()
            # A version 1 reference describes a rewritten column by its input values.
            if samples
            and privacy[name].is_public
            and (reference.get("rewritten") or not privacy[name].rewrites)
        }

    def execute(context: RunContext) -> RunOutcome[Check]:
        with _translate_reference_errors():
            batch = compute_batch_statistics(context.table, fitted.reading, references, privacy)
            column_checks = list(
                _check_columns(fitted, references, batch, limits, quotable_names, read)
            )
        result = Check(
            format_source_name(context.table.source.files),
            batch.row_count,
            fitted.reference["rows"],
            fitted.reference["sampled"],
            limits.model_dump(),
            column_checks,
            format_recipe_name(fitted.path, [step.key for step in fitted.recipe.steps]),
        )
        if report_format is not None:
            context.text_writers["report"].write(result.render(report_format))
        return RunOutcome(result)

    return run_plan(
        RunPlan(
            input=input_spec,
            options=run_options,
            execute=execute,
            text_outputs={"report": output},
            recipe_path=fitted.path,
        )
    )


@contextmanager
def _translate_reference_errors() -> Iterator[None]:
    try:
        yield
    except (KeyError, IndexError, TypeError, AttributeError) as error:
        raise UsageError(
            t"The fit's summaries are damaged ({error!r}). Restore them, or fit again.",
            code="damaged_drift_reference",
        ) from error


def _handles_invalid_values(fitted: Fitted, read: ReadOptions, name: str) -> bool:
    """Return whether `clean` continues past a value that the reader, or else a `Cast`, refuses."""
    if fitted.schema[name] != pl.String:
        return read.bad_values == "reject"
    casts = (step for step in fitted.recipe.steps if isinstance(step, Cast))
    cast = next((step for step in casts if find_column(name, step.types)), None)
    return cast is not None and cast.errors != "raise"


def _check_columns(
    fitted: Fitted,
    references: Mapping[str, Any],
    batch: BatchStatistics,
    limits: DriftLimits,
    quotable_names: Collection[str],
    read: ReadOptions,
) -> Iterator[ColumnCheck]:
    """Yield a result for each column. Only those in `quotable_names` may quote values."""
    row_count, sample_size = fitted.reference["rows"], fitted.reference["sampled"]
    for name, reference in references.items():
        column_format = fitted.reading["columns"][name]
        if name not in batch.columns:
            is_required = name not in fitted.optional_columns and not column_format.get("sparse")
            change = DriftChange(name, "absent", "is absent", is_required)
            yield ColumnCheck(name, reference["role"], [change])
        elif batch.row_count:
            yield ColumnComparison(
                name,
                ColumnFormat.from_json(reference.get("form") or column_format).dtype,
                reference=reference,
                reference_row_count=sample_size,
                batch=batch.columns[name],
                batch_row_count=batch.row_count,
                limits=limits,
                column_count=len(references),
                is_reference_sampled=sample_size < row_count,
                shows_values=name in quotable_names,
                handles_invalid=_handles_invalid_values(fitted, read, name),
            ).compare()
    for name in batch.extra_names:
        if name not in fitted.schema:
            change = DriftChange(name, "extra", "is new, and passes through")
            yield ColumnCheck(name, None, [change])
