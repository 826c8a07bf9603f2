"""The `fastprep transform` command."""

from typing import Annotated, Any

import fastprep as fp
from fastprep.cli.console import Console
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
lazy from fastprep.io.filesystem.table_locations import redact_location


@command
def transform(
    console: Console,
    inputs: Inputs,
    fitted: Annotated[str, option("The fitted file to apply.", metavar="FILE")],
    output: Output,
    partition_by: PartitionBy = (),
    output_format: OutputFormat = None,
    mode: LoadMode = None,
    output_table: OutputTable = None,
    key: Key = (),
    order_by: OrderBy = (),
    new_columns: NewColumnPolicy = "raise",
    **options: Any,
) -> None:
    """Apply a fitted file, and keep every row in its order.

    Example: fastprep transform today.csv --fitted fitted.json -o features.parquet
    """
    fitted_recipe = fp.Fitted.load(fitted, options.get("storage_options"))
    fitted_recipe.transform(
        inputs,
        output,
        partition_by=partition_by,
        output_format=output_format,
        mode=mode,
        output_table=output_table,
        key=key,
        order_by=order_by,
        new_columns=new_columns,
        **options,
    )
    if output != "-":
        console.print_result(f"Saved {redact_location(output)}")
