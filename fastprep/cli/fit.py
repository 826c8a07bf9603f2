"""The `fastprep fit` command."""

from typing import Annotated, Any

import fastprep as fp
from fastprep.cli.console import Console
from fastprep.cli.shared import Inputs, command, option


@command
def fit(
    console: Console,
    inputs: Inputs,
    recipe: Annotated[str, option("The YAML recipe to fit.", metavar="FILE")],
    output: Annotated[str, option("The fitted file to write.", "-o", "--output", metavar="FILE")],
    **options: Any,
) -> None:
    """Fit a recipe, and save the fitted file.

    Example: fastprep fit train.csv --recipe recipe.yaml -o fitted.json
    """
    fp.Recipe.load(recipe, options.get("storage_options")).fit(inputs, output, **options)
    if output != "-":
        console.print_result(f"Saved {output}")
