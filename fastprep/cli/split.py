"""The `fastprep split` command."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import fastprep as fp
from fastprep.cli.console import Console
from fastprep.cli.shared import Inputs, OutputFormat, OutputMode, command, option
from fastprep.errors import UsageError


@command
def split(
    console: Console,
    inputs: Inputs,
    output: Annotated[
        Sequence[str],
        option(
            "The outputs, in order: train and test, or train, validation and test.",
            "-o",
            "--output",
            metavar="OUT",
            is_repeatable=True,
        ),
    ],
    sizes: Annotated[
        str | None,
        option("Proportions. By default 80/20, or 60/20/20 for three outputs.", metavar="A/B[/C]"),
    ] = None,
    stratify: Annotated[
        Sequence[str],
        option("Keep the proportions of its classes.", metavar="COLUMN", is_repeatable=True),
    ] = (),
    group: Annotated[
        Sequence[str],
        option("Keep each of its groups in one set.", metavar="COLUMN", is_repeatable=True),
    ] = (),
    time: Annotated[
        str | None, option("Train on the earliest rows, test on the latest.", metavar="COLUMN")
    ] = None,
    identical: Annotated[
        Literal["auto", "together", "free"],
        option("Whether identical rows stay in one set.", metavar="auto|together|free"),
    ] = "auto",
    seed: Annotated[int, option("The random seed. By default, 0.", metavar="N")] = 0,
    max_classes: Annotated[
        int | None, option("The maximum number of classes to stratify by.", metavar="N")
    ] = None,
    output_format: OutputFormat = None,
    mode: OutputMode = None,
    **options: Any,
) -> None:
    """Split a table into training, validation and test rows.

    Example: fastprep split all.csv -o train.parquet -o test.parquet --stratify churned
    """
    if len(output) == 1:
        raise UsageError(
            t"Repeat -o before each output, as in: -o train.csv -o test.csv",
            code="split_output_count",
        )
    result = fp.split(
        inputs,
        sizes,
        list(output),
        stratify=stratify,
        group=group,
        time=time,
        identical=identical,
        seed=seed,
        max_classes=max_classes,
        output_format=output_format,
        mode=mode,
        **options,
    )
    console.print_result(str(result), rows=result.rows)
