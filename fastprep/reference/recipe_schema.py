"""Generate the JSON Schema of recipe files from the pydantic models of the steps."""

from typing import override

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema
from pydantic_core import core_schema

from fastprep.core.options import CHOICE_SYNONYMS
from fastprep.io.read import ReadOptions
from fastprep.step import Step, get_mapping_option
from fastprep.steps import get_built_in_steps

# YAML parses a column name such as 2019 as a number.
_COLUMN_NAME_SCHEMA = {"type": ["string", "number"]}
_SHORTHAND_SCHEMA = {
    "not": {"type": "object"},
    "description": "Null for the defaults, or the value of the first option.",
}


class _RecipeSchemaGenerator(GenerateJsonSchema):
    """Describes the values that a recipe file can contain."""

    @override
    def handle_invalid_for_json_schema(self, schema: object, error_info: str) -> JsonSchemaValue:
        return {"not": {}}  # Polars expressions and data types exist only in Python.

    @override
    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    @override
    def function_before_schema(
        self, schema: core_schema.BeforeValidatorFunctionSchema
    ) -> JsonSchemaValue:
        """Allow what the validators coerce: a scalar for a list, and a number for a name."""
        inner_schema = super().function_before_schema(schema)
        if inner_schema == {"type": "string"}:
            return dict(_COLUMN_NAME_SCHEMA)
        variants = inner_schema.get("anyOf", [inner_schema])
        item_schemas = [variant["items"] for variant in variants if "items" in variant]
        return {"anyOf": [*item_schemas, *variants]} if item_schemas else inner_schema


def build_recipe_schema() -> JsonSchemaValue:
    steps = get_built_in_steps()
    models: list[type[BaseModel]] = [*steps, ReadOptions]
    references, definitions = models_json_schema(
        [(model, "validation") for model in models], schema_generator=_RecipeSchemaGenerator
    )
    for definition in definitions["$defs"].values():
        definition["description"] = definition.get("description", "").partition("\n")[0]
        for option_schema in definition.get("properties", {}).values():
            _add_choice_synonyms(option_schema)

    step_schemas = {
        step.key: _build_step_schema(step, references[step, "validation"]) for step in steps
    }
    step_with_options = {
        "type": "object",
        "properties": step_schemas,
        "additionalProperties": False,
        "minProperties": 1,
        "maxProperties": 1,
    }
    column_names = {"type": "array", "items": _COLUMN_NAME_SCHEMA}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A fastprep recipe",
        "type": "object",
        "additionalProperties": False,
        "properties": {
            "read": references[ReadOptions, "validation"],
            "target": _COLUMN_NAME_SCHEMA,
            "ids": {"anyOf": [_COLUMN_NAME_SCHEMA, column_names]},
            "steps": {
                "type": ["array", "null"],
                "items": {"anyOf": [{"enum": list(step_schemas)}, step_with_options]},
            },
        },
        **definitions,
    }


def _add_choice_synonyms(option_schema: JsonSchemaValue) -> None:
    choices = option_schema.get("enum", ())
    synonyms = [synonym for synonym, choice in CHOICE_SYNONYMS.items() if choice in choices]
    if synonyms:
        option_schema["enum"] = [*choices, *synonyms]
        del option_schema["type"]  # The synonyms may include null.


def _build_step_schema(step: type[Step], reference: JsonSchemaValue) -> JsonSchemaValue:
    """Return the schema of the value under `step.key`: its options, or a shorthand for them."""
    variants: list[JsonSchemaValue] = [reference, _SHORTHAND_SCHEMA]
    if option_name := get_mapping_option(step):
        mapping_shorthand = {
            "$ref": f"{reference['$ref']}/properties/{option_name}",
            "propertyNames": {"not": {"enum": list(step.model_fields)}},
            "minProperties": 1,
        }
        variants.append(mapping_shorthand)
    return {"anyOf": variants}
