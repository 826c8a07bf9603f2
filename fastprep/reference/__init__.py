"""Generate the step reference, the API reference and the recipe JSON Schema from the source.

`python -m fastprep.reference docs` writes them to the directory `docs`.
"""

import json

from fastprep.reference.api import build_api_reference
from fastprep.reference.recipe_schema import build_recipe_schema
from fastprep.reference.steps import build_step_reference


def build_pages() -> dict[str, str]:
    """Return the content of each generated file, by file name."""
    schema = json.dumps(build_recipe_schema(), indent=1, ensure_ascii=False)
    return {
        "steps.md": build_step_reference(),
        "api.md": build_api_reference(),
        "recipe.schema.json": schema + "\n",
    }
