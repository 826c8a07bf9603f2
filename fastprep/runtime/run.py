"""Runs a plan: lock the outputs, open the input, execute, and commit the staged outputs."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import field
from functools import partial
from pathlib import Path
from typing import Any

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.engine.table import Table
from fastprep.errors import emit_notices
from fastprep.io.filesystem.discovery import PathLike
from fastprep.io.read import ReadOptions
from fastprep.io.read.open import FileSelection
from fastprep.io.rejected_files import AllFilesRejectedError
from fastprep.io.source import Source
from fastprep.parsing.hints import ColumnHints, HintLookup
from fastprep.runtime.job import Job
from fastprep.runtime.options import RunOptions, get_input_paths
from fastprep.runtime.table_inputs import list_input_files
from fastprep.runtime.table_output import SkippedLoad, TableOutput
lazy from fastprep.io.write.writers import TableWriter, TextWriter
lazy from fastprep.runtime.load import Load
lazy from fastprep.runtime.masking import MaskingRecipe
lazy from fastprep.runtime.private_columns import Lineage
lazy from fastprep.runtime.quarantine import open_readable_files


@frozen_dataclass
class InputSpec:
    """A table to read: the caller's `data`, and what the run tells the reader about it."""

    data: object
    read: ReadOptions
    read_schema: dict[str, Any] | None = None
    """The column formats that a fit froze. Without it they are inferred."""
    optional_columns: Collection[str] = ()
    """The columns of `read_schema` that the input may lack."""
    raw_text_columns: Collection[str] = ()
    """The columns to read as strings, because a step parses them."""
    keep_rejects_columns: bool = False
    """Whether to keep the `_row`, `_step` and `_reason` columns of a rejects file."""
    hints: HintLookup = ColumnHints
    snapshot_directory: Callable[[], Path] | None = None
    """Returns the directory for copies of input tables, if they must outlive the run."""
    masking: MaskingRecipe | None = None
    """The recipe, if it masks columns, whose values errors and notices must not quote."""

    def trace_masked_lineage(self, table: Table) -> Lineage | None:
        """Return the lineage of `table` if the recipe masks columns."""
        return None if self.masking is None else self.masking.trace_lineage(table)

    def open(self, job: Job, new_files: Sequence[str] | None = None) -> Source:
        """Open all of `data`, or only its `new_files`, each once."""
        open_files = partial(self._open_files, job, skips_repeats=new_files is not None)
        if self.read.bad_files == "reject":
            names = new_files or [
                file.path for file in list_input_files(self.data, job.options.storage_options)
            ]
            if names:
                return open_readable_files(job, names, open_files)
        return open_files(None if new_files is None else FileSelection(frozenset(new_files)))

    def _open_files(self, job: Job, selection: FileSelection | None, skips_repeats: bool) -> Source:
        return job.open_source(
            self.data,
            self.read,
            frozen=self.read_schema,
            optional=self.optional_columns,
            as_text=self.raw_text_columns,
            keep_rejects_columns=self.keep_rejects_columns,
            hints=self.hints,
            selection=selection,
            skips_repeats=skips_repeats,
            table=job.options.table,
            query=job.options.query,
            snapshot_directory=self.snapshot_directory,
        )


@frozen_dataclass
class RunContext:
    """The input table, and a writer for each output of the plan that is not None, by name."""

    table: Table
    table_writers: Mapping[str, TableWriter]
    text_writers: Mapping[str, TextWriter]
    files_skipped: int = 0
    """The number of input files that the output table had already loaded."""


@frozen_dataclass
class RunOutcome[Value]:
    """What `RunPlan.execute` returns."""

    value: Value
    notices: Sequence[str] = ()
    """Issued as warnings after the commit."""
    discarded_outputs: Collection[str] = ()
    """The names of staged outputs to leave out of the commit."""


@frozen_dataclass(kw_only=True)
class RunPlan[Value]:
    """The input, outputs and computation of one public call."""

    input: InputSpec
    options: RunOptions
    execute: Callable[[RunContext], RunOutcome[Value]]
    """Computes the value and stages the outputs. It is called again if a column type widens."""
    skip_load: Callable[[SkippedLoad], RunOutcome[Value]] | None = None
    """Replaces `execute` if no input file is new. Without it, "output" is a file or directory."""
    table_outputs: Mapping[str, TableOutput | None] = field(default_factory=dict)
    text_outputs: Mapping[str, PathLike | None] = field(default_factory=dict)
    recipe_path: PathLike | None = None
    """The recipe or fitted file of the run. Like the input, no output may overwrite it."""


def run_plan[Value](plan: RunPlan[Value]) -> Value:
    """Run `plan` and return its value. If it raises, no output is changed."""
    outcome = None
    while outcome is None:  # A concurrent run loaded one of the files, which is now skipped.
        with Job(plan.options, plan.input.masking) as job:
            outcome = _attempt_plan(plan, job)
    emit_notices(outcome.notices)
    return outcome.value


def _attempt_plan[Value](plan: RunPlan[Value], job: Job) -> RunOutcome[Value] | None:
    tables = {name: output for name, output in plan.table_outputs.items() if output is not None}
    texts = {name: path for name, path in plan.text_outputs.items() if path is not None}
    if not (tables or texts):  # A run without outputs does not import the writers.
        return job.run(plan.input.open(job), lambda table: plan.execute(RunContext(table, {}, {})))

    protected_paths = (
        get_input_paths(plan.input.data)
        + get_input_paths(plan.recipe_path)
        + plan.options.reference_paths
    )
    outputs, load = job.create_outputs(protected_paths), None
    output = tables.get("output")
    if plan.skip_load and output and output.is_transactional(job.options.storage_options):
        load = Load(job, tables.pop("output"), plan.input.read, protected_paths)
        if load.options.is_incremental and "rejects" in tables:
            load.set_rejects_directory(tables.pop("rejects").path)
    table_writers = {name: output.open(outputs) for name, output in tables.items()}
    text_writers = {name: outputs.open_text(path) for name, path in texts.items()}
    if load is None:
        outcome = job.run(
            plan.input.open(job),
            lambda table: plan.execute(RunContext(table, table_writers, text_writers)),
        )
    else:
        load.register_writer(outputs)
        table_writers["output"] = load.writer
        outcome = _execute_load(plan, job, load, table_writers, text_writers)
    writers = {**table_writers, **text_writers}
    skip = [writers.get(name) for name in outcome.discarded_outputs]
    if load is None:
        outputs.commit(skip)
        return outcome
    return outcome if load.commit(outputs, skip) else None


def _execute_load[Value](
    plan: RunPlan[Value],
    job: Job,
    load: Load,
    table_writers: Mapping[str, TableWriter],
    text_writers: Mapping[str, TextWriter],
) -> RunOutcome[Value]:
    """Execute `plan` on the input files that the table of `load` has not recorded."""
    assert plan.skip_load is not None
    new_files, files_skipped = load.select_files(plan.input.data), load.selector.skipped_count
    if new_files == []:
        return plan.skip_load(SkippedLoad(load.writer, text_writers, files_skipped, ()))
    try:
        source = plan.input.open(job, new_files)
    except AllFilesRejectedError as error:
        # A damaged file that stays among loaded ones must not fail every rerun.
        if not files_skipped:
            raise
        skipped = SkippedLoad(load.writer, text_writers, files_skipped, error.rejected_files)
        return plan.skip_load(skipped)
    load.set_source_files(source.files)
    if (rejects_writer := load.open_rejects(source.schema)) is not None:
        table_writers = {**table_writers, "rejects": rejects_writer}
    return job.run(
        source,
        lambda table: plan.execute(RunContext(table, table_writers, text_writers, files_skipped)),
    )
