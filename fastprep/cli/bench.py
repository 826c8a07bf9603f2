"""The `bench` command."""

from typing import Annotated, Any

import fastprep as fp
from fastprep.cli.console import Console
from fastprep.cli.shared import Inputs, command, option


@command
def bench(
    console: Console,
    inputs: Inputs,
    recipe: Annotated[str | None, option("The YAML recipe to time.", metavar="FILE")] = None,
    fitted: Annotated[
        str | None, option("A fitted recipe to time instead of a recipe.", metavar="FILE")
    ] = None,
    save: Annotated[str | None, option("Save a baseline.", metavar="FILE")] = None,
    against: Annotated[
        str | None, option("Exit 1 if slower or larger than this baseline.", metavar="FILE")
    ] = None,
    tolerance: Annotated[
        str, option("The allowed increase in time (10%).", metavar="PERCENT")
    ] = "10%",
    memory_tolerance: Annotated[
        str, option("The allowed increase in peak memory (25%).", metavar="PERCENT")
    ] = "25%",
    fail_on_change: Annotated[
        bool, option("Also exit 1 if the output differs from the baseline's.", "--fail-on-change")
    ] = False,
    strict: Annotated[
        bool, option('Also exit 1 if the verdict is "can\'t tell".', "--strict")
    ] = False,
    repeats: Annotated[
        int | None, option("Timed runs in each process. By default, 3 to 30.", metavar="N")
    ] = None,
    output_format: Annotated[
        str | None, option("The format to write while timing (parquet).", metavar="NAME")
    ] = None,
    **options: Any,
) -> None:
    """Time a job, and check it against a baseline.

    Example: fastprep bench raw.csv --recipe recipe.yaml --against baseline.json
    """
    result = fp.bench(
        inputs,
        recipe,
        fitted=fitted,
        save=save,
        against=against,
        tolerance=tolerance,
        memory_tolerance=memory_tolerance,
        fail_on_change=fail_on_change,
        strict=strict,
        repeats=repeats,
        output_format=output_format,
        **options,
    )
    console.print_result(
        f"Saved the baseline {save}." if save else "Timed the job.", **result.to_dict()
    )
    print(result)
    result.raise_on_failure()
