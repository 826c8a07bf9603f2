"""The options of a split."""

from os import PathLike
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from fastprep.core.options import Name, Names, Options, is_series_or_frame
from fastprep.errors import format_values
from fastprep.messages import Message, Option
from fastprep.steps.training._classes import MaxClasses

SUBSET_NAMES = {2: ("train", "test"), 3: ("train", "validation", "test")}
DEFAULT_SIZES = {2: (80, 20), 3: (60, 20, 20)}


def _parse_sizes(value: object) -> object:
    if is_series_or_frame(value):
        raise ValueError(
            Message(
                t"Split one table that includes the target, and give {Option('sizes')} as numbers"
            )
        )
    if isinstance(value, list | tuple) and any(isinstance(item, str | PathLike) for item in value):
        raise ValueError(
            Message(t"Give sizes as numbers, and the files to write as {Option('output')}")
        )
    if isinstance(value, str):
        sizes = [_parse_size(part.strip()) for part in value.split("/")]
        value = sizes[0] if len(sizes) == 1 else sizes
    if isinstance(value, int | float):
        # Libraries disagree on whether a single fraction is the training or the test set's.
        percentage = value * 100 if value < 1 else value
        train_percentage = max(percentage, 100 - percentage) if 0 < percentage < 100 else 80
        example = f"{train_percentage:g}/{100 - train_percentage:g}"
        raise ValueError(f"Give each part's size, train first, as in '{example}'")
    return value


def _parse_size(text: str) -> float:
    try:
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise ValueError("Give each part's size, train first, as in '80/20'") from None


class SplitOptions(Options):
    sizes: Annotated[
        tuple[Annotated[float, Field(gt=0, allow_inf_nan=False)], ...],
        BeforeValidator(_parse_sizes),
    ]
    stratify: Names
    group: Names
    time: Name | None
    identical: Literal["auto", "together", "free"]
    seed: int
    max_classes: MaxClasses

    @model_validator(mode="after")
    def _validate_split(self) -> Self:
        if len(self.sizes) not in SUBSET_NAMES:
            raise ValueError(
                Message(t"{Option('sizes')} has two or three parts, such as 80/20 or 60/20/20")
            )
        methods = [name for name in ("stratify", "group", "time") if getattr(self, name)]
        if len(methods) > 1:
            raise ValueError(f"{format_values(methods)} are mutually exclusive. Choose one")
        return self

    @property
    def fractions(self) -> list[float]:
        return [round(size / sum(self.sizes), 14) for size in self.sizes]
