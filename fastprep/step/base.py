"""Defines `Step`, the base class of all steps, and its hooks."""

from collections.abc import Generator, Iterable
from typing import TYPE_CHECKING, Any, ClassVar, override

from pydantic import ValidationError, model_validator

from fastprep.core.expressions import Schema
from fastprep.core.options import Options, normalize_choices, to_usage_error, validate_column_name
from fastprep.core.schema import TableSchema
from fastprep.core.state_format import StateFormat
from fastprep.errors import NoSuchMethodError, UsageError, format_values
from fastprep.ops import Op
from fastprep.step.context import Context
from fastprep.step.registry import get_positional_options, register_step, to_step_key
from fastprep.step.traits import Traits

type State = dict[str, Any]
"""What a step learned: JSON data, dates, decimals, Polars frames and series, NumPy arrays.

Keys that start with `_` are passed only to `train`, and are neither saved nor reported.
"""
type Fit = Generator[Any, Any, State]
"""Yields statistics, alone or in dicts, lists and tuples, and receives results in that shape."""

_DEFAULT_TRAITS = Traits()


class Step(Options):
    """The base class of all steps. Options are fields; the first may be passed by position."""

    key: ClassVar[str]
    """The step's name in a recipe file: the class name in snake case."""
    positional: ClassVar[tuple[str, ...]] = ()
    """The options that may be passed by position, if that is more than the first."""
    state_format: ClassVar[StateFormat] = StateFormat()
    """How text and HTML reports summarize the state."""

    @override
    def __init_subclass__(cls, abstract: bool = False, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # Such an attribute would be ignored, so a training-only step would run on new data.
        for trait in vars(cls).keys() & Traits.__dataclass_fields__.keys():
            raise UsageError(
                t"{cls.__name__} defines `{trait}`, which is a trait. "
                t"Return Traits({trait}=...) from its `traits` property instead.",
                code="trait_as_attribute",
            )
        cls.key = to_step_key(cls.__name__)
        if not abstract:
            register_step(cls.key, cls)

    def __init__(self, /, *arguments: object, **options: object) -> None:
        class_name, positional = type(self).__name__, get_positional_options(type(self))
        positional_options = dict(zip(positional, arguments, strict=False))
        if len(arguments) > len(positional) or positional_options.keys() & options.keys():
            raise UsageError(
                t"{class_name} takes {format_values(positional) or 'nothing'} by position, and "
                t"other options by name. Put several columns in a list.",
                code="too_many_arguments",
            )
        try:
            super().__init__(**positional_options, **options)
        except ValidationError as error:
            raise to_usage_error(error, type(self), class_name) from None

    @model_validator(mode="before")
    @classmethod
    def _normalize_options(cls, options: dict[str, object]) -> object:
        validate_column_name(options.get("columns"))
        return normalize_choices(cls, options)

    @override
    def __repr__(self) -> str:
        arguments = ", ".join(
            f"{name}={list(value) if isinstance(value, tuple) else value!r}"
            for name, value in self.get_non_default_options().items()
        )
        return f"{type(self).__name__}({arguments})"

    __str__ = __repr__

    if not TYPE_CHECKING:  # Type checkers would otherwise accept every attribute name.

        def __getattr__(self, name):
            if name in ("transform", "fit_transform", "fit_resample", "clean"):
                raise NoSuchMethodError(
                    t"A step has no `{name}`. Put it in a recipe: "
                    t"Recipe({self!r}).clean(data).data",
                    code="no_such_method",
                )
            return super().__getattr__(name)

    @property
    def traits(self) -> Traits:
        """The facts that the step declares to the planner, the reader and reports."""
        return _DEFAULT_TRAITS

    @property
    def learns(self) -> bool:
        """Whether the state depends on the rows. By default, whether `fit` is overridden."""
        return type(self).fit is not Step.fit

    @property
    def learns_schema(self) -> bool:
        """Whether the names or types of the output columns depend on the rows."""
        return False

    def needs_local_time(self, name: str) -> bool:
        """Return whether the step derives a local date or time of day from the column `name`."""
        return False

    def select_columns(self, table_schema: TableSchema) -> Context:
        """Return the context of the other hooks, with the step's columns in `columns`."""
        return Context.from_table_schema(table_schema)

    def validate_selection(self, context: Context) -> None:
        """Raise if the step cannot work on the columns that remain after skipping identifiers."""

    def fit(self, context: Context) -> Fit | State:
        """Yield the statistics that the step needs, and return its state."""
        return {}

    def apply(self, state: State, context: Context) -> Iterable[Op]:
        """Return the ops that transform any table with the fitted `state`."""
        return ()

    def train(self, state: State, context: Context) -> Iterable[Op]:
        """Return the ops for the training rows. By default, those of `apply`."""
        return self.apply(state, context)

    def invert(self, state: State, context: Context, present: Schema) -> Iterable[Op]:
        """Return the ops that undo `apply(state, context)` on a table with the schema `present`."""
        return ()

    def get_report_state(self, state: State) -> State:
        """Return the part of `state` that reports show, which never includes training rows."""
        if self.traits.stores_training_rows and "rows" in state:
            return state | {"rows": len(state["rows"])}
        return state
