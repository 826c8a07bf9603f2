"""The `fastprep suggest` command."""

from typing import Annotated, Any

import fastprep as fp
from fastprep.cli.console import Console
from fastprep.cli.documents import Ids, Target, print_document
from fastprep.cli.shared import Inputs, command, option


@command
def suggest(
    console: Console,
    inputs: Inputs,
    output: Annotated[
        str | None,
        option("The recipe to write. By default it is printed.", "-o", "--output", metavar="FILE"),
    ] = None,
    target: Target = None,
    ids: Ids = (),
    repair: Annotated[
        bool,
        option("Enable the steps that correct typos, broken dependencies and units.", "--repair"),
    ] = False,
    **options: Any,
) -> None:
    """Write a recipe for a table, with the evidence for each step.

    Example: fastprep suggest raw.csv --target churned -o recipe.yaml
    """
    recipe = fp.suggest(inputs, output, target=target, ids=ids, repair=repair, **options)
    print_document(console, recipe.to_yaml(), output)
    if output not in (None, "-"):
        hint = " To enable all repairs of values, add --repair."
        console.print_result(recipe.summarize() + (hint if recipe.has_disabled_repairs else ""))
