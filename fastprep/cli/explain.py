"""The `fastprep explain` command."""

from typing import Annotated, Any

import fastprep as fp
from fastprep.cli.console import Console
from fastprep.cli.documents import print_document
from fastprep.cli.shared import Inputs, command, option


@command
def explain(
    console: Console,
    inputs: Inputs,
    recipe: Annotated[str | None, option("The YAML recipe to plan.", metavar="FILE")] = None,
    **options: Any,
) -> None:
    """Show the columns and passes of a run, without doing it.

    Example: fastprep explain raw.csv --recipe recipe.yaml
    """
    storage_options = options.get("storage_options")
    loaded_recipe = fp.Recipe() if recipe is None else fp.Recipe.load(recipe, storage_options)
    print_document(console, loaded_recipe.explain(inputs, **options), None)
