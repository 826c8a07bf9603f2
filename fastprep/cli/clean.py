"""The `fastprep clean` command."""

from typing import Annotated, Any

import fastprep as fp
from fastprep.cli.console import Console
from fastprep.cli.documents import Samples
from fastprep.cli.shared import (
    Inputs,
    Key,
    LoadMode,
    NewColumnPolicy,
    OrderBy,
    Output,
    OutputFormat,
    OutputTable,
    PartitionBy,
    command,
    option,
)
from fastprep.errors import TooManyRejects, UsageError


@command
def clean(
    console: Console,
    inputs: Inputs,
    output: Output,
    recipe: Annotated[str | None, option("The YAML recipe to fit and run.", metavar="FILE")] = None,
    fitted: Annotated[
        str | None, option("A fitted file to run in place of a recipe.", metavar="FILE")
    ] = None,
    save_fitted: Annotated[
        str | None, option("Save what the recipe learned.", metavar="FILE")
    ] = None,
    rejects: Annotated[
        str | None,
        option(
            "Write the dropped rows, with reasons. A directory, for append and upsert.",
            metavar="PATH",
        ),
    ] = None,
    changes: Annotated[
        str | None, option("Write each changed value, old and new.", metavar="FILE")
    ] = None,
    report: Annotated[
        str | None, option("Write the report: .json, .html or .txt.", metavar="FILE")
    ] = None,
    samples: Samples = True,
    max_rejected: Annotated[
        str | None,
        option("Fail above this many rejects (100, or 2%), excluding duplicates.", metavar="LIMIT"),
    ] = None,
    partition_by: PartitionBy = (),
    output_format: OutputFormat = None,
    mode: LoadMode = None,
    output_table: OutputTable = None,
    key: Key = (),
    order_by: OrderBy = (),
    new_columns: NewColumnPolicy = "raise",
    **options: Any,
) -> None:
    """Clean a table. With no recipe, only infer its column types.

    Example: fastprep clean raw.csv -o clean.parquet --recipe recipe.yaml --rejects rejects.csv
    """
    storage_options = options.get("storage_options")
    if fitted is not None and (recipe is not None or save_fitted is not None):
        raise UsageError(
            t"--fitted cannot be combined with --recipe or --save-fitted.",
            code="conflicting_options",
        )
    if fitted is not None:
        runnable: Any = fp.Fitted.load(fitted, storage_options)
    else:
        runnable = fp.Recipe() if recipe is None else fp.Recipe.load(recipe, storage_options)
        options |= {"save_fitted": save_fitted, "keep_fitted": False}
    try:
        result = runnable.clean(
            inputs,
            output,
            rejects,
            changes=changes,
            report=report,
            samples=samples,
            max_rejected=max_rejected,
            partition_by=partition_by,
            output_format=output_format,
            mode=mode,
            output_table=output_table,
            key=key,
            order_by=order_by,
            new_columns=new_columns,
            **options,
        )
    except TooManyRejects as error:
        console.print_report(error.report)
        raise
    console.print_report(result.report)
