"""The pydantic base class and field types for options, and their validation errors."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    Literal,
    TypeAliasType,
    TypeVar,
    get_args,
    get_origin,
)

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, WrapValidator
lazy from pydantic_core import ErrorDetails

from fastprep.core.equality import is_same_value
from fastprep.errors import UsageError, format_values, suggest_choices, suggest_closest
from fastprep.messages import Message

Item = TypeVar("Item")  # A `type` alias would add definitions to the recipe's JSON schema.


CHOICE_SYNONYMS: dict[str | None, str] = {None: "null", "fail": "raise", "error": "raise"}
"""Alternative spellings of choices. YAML parses an unquoted `null` as None."""


def is_series_or_frame(value: object) -> bool:
    """Return whether `value` is a pandas or Polars series or frame."""
    return hasattr(value, "shape") and hasattr(value, "head")


def validate_column_name(value: object) -> None:
    if is_series_or_frame(value):
        name = getattr(value, "name", None) or "price"
        raise ValueError(f"Give the name of a column of the table, as in {name!r}, not its values")


def _coerce_name(value: object) -> object:
    validate_column_name(value)
    # YAML reads the header `2019` as a number, and pandas allows one as a label.
    return str(value) if type(value) in (int, float) else value


def to_sequence(value: object) -> object:
    """Wrap a scalar in a tuple, convert an array to a list, and sort a set deterministically."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, set | frozenset):
        return sorted(value, key=lambda item: (str(item), isinstance(item, str)))
    if value is None:
        return ()
    is_scalar = isinstance(value, str) or not isinstance(value, Iterable)
    return (value,) if is_scalar else value


def _coerce_names(value: object) -> object:
    validate_column_name(value)
    return to_sequence(value)


def _validate_ordered(value: object, validate: Callable[[object], object]) -> object:
    if isinstance(value, set | frozenset):
        raise ValueError("A set has no order. Give a list")
    return validate(value)


Name = Annotated[str, BeforeValidator(_coerce_name)]
Seed = Annotated[int, Field(description="The random seed.")]

if TYPE_CHECKING:
    # The stored value is a tuple. `Any` admits every input that the validator coerces to one.
    OneOrMany = tuple[Item, ...] | Any
    OrderedValues = tuple[Item, ...] | Any
    Names = OneOrMany[str]
else:
    OneOrMany = Annotated[tuple[Item, ...], BeforeValidator(to_sequence)]
    """One value or several."""
    OrderedValues = Annotated[tuple[Item, ...], WrapValidator(_validate_ordered)]
    """Values whose order matters."""
    Names = Annotated[tuple[Name, ...], BeforeValidator(_coerce_names)]
    """One name or several."""


class Options(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        defer_build=True,
        arbitrary_types_allowed=True,
        use_attribute_docstrings=False,
    )

    def get_non_default_options(self) -> dict[str, Any]:
        """Return the options whose type or value differs from the default."""
        return {
            name: getattr(self, name)
            for name, field in type(self).model_fields.items()
            if not is_same_value(getattr(self, name), field.get_default(call_default_factory=True))
        }

    def validate_options_apply(self, choice: str, uses: Mapping[str, Sequence[str]]) -> None:
        """Raise ValueError if an option is set that the value of the option `choice` ignores.

        `uses` maps each dependent option to the values of `choice` that use it.
        """
        for option in self.get_non_default_options():
            if option in uses and getattr(self, choice) not in uses[option]:
                raise ValueError(
                    f"`{option}` goes with the {choice} {format_values(uses[option], 9)}"
                )


def normalize_choices(model: type[BaseModel], options: object) -> object:
    """Replace `CHOICE_SYNONYMS` in the values of the `Literal` fields of `model`."""
    if not isinstance(options, dict):
        return options
    normalized = dict(options)
    for name, value in options.items():
        if isinstance(value, str | None) and value in CHOICE_SYNONYMS:
            annotation = getattr(model.model_fields.get(name), "annotation", None)
            if get_origin(annotation) is Literal and CHOICE_SYNONYMS[value] in get_args(annotation):
                normalized[name] = CHOICE_SYNONYMS[value]
    return normalized


def validate_options[Model: BaseModel](model: type[Model], values: object, subject: str) -> Model:
    """Build `model` from `values`, or raise a UsageError that starts with `subject`."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise to_usage_error(error, model, subject) from None


def to_usage_error(error: ValidationError, model: type[BaseModel], subject: str) -> UsageError:
    """Convert the most specific failure in `error` to a UsageError that names the option."""
    # Each member of a union fails separately, and the deepest failure is the intended one.
    failure = max(
        error.errors(),
        key=lambda details: (details["type"] == "extra_forbidden", len(details["loc"])),
    )
    location, value = failure["loc"], failure["input"]
    option, key = (str(location[0]), str(location[-1])) if location else ("", "")
    if failure["type"] == "extra_forbidden":
        if len(location) > 1:
            return UsageError(
                t"{subject}: {option!r} has no key {key!r}. Correct or remove it.",
                code="unknown_option",
            )
        return UsageError(
            t"{subject} has no option {option!r}. {suggest_choices(option, model.model_fields)}",
            code="unknown_option",
        )
    if failure["type"] == "missing":
        return UsageError(t"{subject} needs the option {key!r}.", "missing_option", option=key)
    reason = _get_reason(failure)
    code = reason.code or "invalid_option"
    if not option:
        return UsageError(t"{subject}: {reason}", code)
    if failure["type"] == "literal_error" and isinstance(value, str):
        suggestion = suggest_closest(value, list(_iter_choices(model, location)))
        reason = Message(t"{reason} {suggestion}") if suggestion else reason
    if is_series_or_frame(value):
        return UsageError(t"{subject}: {option} is not valid. {reason}", code)
    return UsageError(t"{subject}: {option}={value!r} is not valid. {reason}", code)


def _get_reason(failure: ErrorDetails) -> Message:
    """Return the validator's own message, or else pydantic's, as a complete sentence."""
    text = failure["msg"]
    if failure["type"] == "value_error":
        cause = failure["ctx"]["error"]
        has_message = cause.args and isinstance(cause.args[0], Message)
        text = cause.args[0] if has_message else str(cause)
    reason = Message(text)
    return reason if reason.endswith((".", "?")) else Message(t"{reason}.", reason.code)


def _iter_choices(annotation: object, location: Sequence[str | int]) -> Iterator[str]:
    """Yield the `Literal` strings in `annotation`, entering the model fields in `location`."""
    if get_origin(annotation) is Literal:
        yield from (choice for choice in get_args(annotation) if isinstance(choice, str))
    elif isinstance(annotation, TypeAliasType):
        yield from _iter_choices(annotation.__value__, location)
    elif isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for depth, name in enumerate(location, 1):
            if field := annotation.model_fields.get(str(name)):
                yield from _iter_choices(field.annotation, location[depth:])
                break
    else:
        for argument in get_args(annotation):
            yield from _iter_choices(argument, location)
