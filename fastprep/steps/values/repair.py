"""The `Repair` step."""

from collections.abc import Iterator
from functools import partial
from typing import Literal, Self, override

import polars as pl
from pydantic import Field, model_validator

from fastprep.core.expressions import is_text, lookup_values
from fastprep.core.options import OneOrMany
from fastprep.errors import UsageError
from fastprep.names import col, to_hidden_name
from fastprep.ops import Op, Set
from fastprep.selectors import Kind
from fastprep.stats import KEY, Counts, RandomRows
from fastprep.step import Context, Fit, RewritingStep, State, Traits
from fastprep.steps._common.distinct import evaluate_per_distinct_string
from fastprep.steps.values._dependencies import to_text
from fastprep.steps.values._misspellings import match_vocabulary
from fastprep.steps.values._repair_learning import (
    apply_dependency_repairs,
    is_determinant_type,
    learn_repairs,
)
from fastprep.steps.values._violations import add_majorities, get_majorities

_MAX_SAMPLE_ROW_COUNT = 20_000
_MIN_SAMPLE_ROW_COUNT = 2000
_MAX_SAMPLE_VALUE_COUNT = 1_000_000


class Repair(RewritingStep):
    """Correct typos and values that contradict another column, without labels.

    By dependency: where one column nearly determines another, as a postcode does a city, a
    disagreeing or null value takes its group's majority. By spelling: a rare value that is close
    to a far more frequent one takes that spelling. The state lists each old and new value, and
    later data gets the same repairs. The target is never read or changed.

    >>> import fastprep as fp
    >>> raw = pl.DataFrame({"city": ["London"] * 20 + ["Lodnon", "Paris"]})
    >>> fp.Recipe(fp.Repair()).clean(raw).data["city"].tail(2).to_list()
    ['London', 'Paris']
    """

    method: Literal["auto", "dependency", "spelling"] = Field(
        default="auto",
        description="`auto` uses dependencies, then spelling. With `by` it uses only that "
        "dependency, and with `vocabulary` only spelling.",
    )
    by: OneOrMany[str] = Field(
        default=(),
        description="The columns that determine `columns`. Every value then takes its group's "
        "majority, if there is one. By default, dependencies are discovered.",
    )
    vocabulary: OneOrMany[str] = Field(
        default=(),
        description="The correct spellings. By default, they are the frequent values.",
    )

    @model_validator(mode="after")
    def _validate_options(self) -> Self:
        if self.by and (self.method == "spelling" or self.vocabulary):
            raise ValueError("`by` repairs by dependency. Use a second step for spelling")
        if self.vocabulary and self.method == "dependency":
            raise ValueError("`vocabulary` needs method='spelling'")
        if self.by and self.columns is None:
            raise ValueError("name the `columns` that `by` determines")
        return self

    @override
    def takes(self) -> tuple[Kind, ...]:
        return ("text", "integer") if self.by else ("text",)

    @property
    @override
    def traits(self) -> Traits:
        return Traits(reads_all_columns=not (self.by or self.vocabulary), preserves_scale=True)

    @override
    def validate_selection(self, context: Context) -> None:
        context.validate_excludes_target(self.by)
        if context.target in context.columns:
            raise UsageError(
                t"`columns` names the target {context.target!r}, which Repair never changes. "
                t"Use Replace to correct labels.",
                code="target_not_repairable",
            )

    @override
    def fit(self, context: Context) -> Fit:
        columns = context.columns
        if self.by:
            key = context.build_group_key(self.by)
            by = context.match_columns(self.by)
            key = pl.when(pl.all_horizontal(col(name).is_not_null() for name in by)).then(key)
            counts = yield {name: Counts(to_text(name), by=key) for name in columns}
            return {
                "majorities": {
                    name: get_majorities(add_majorities(counts[name].table)) for name in columns
                }
            }
        if self.vocabulary:
            counts = yield {name: Counts(to_text(name)) for name in columns}
            vocabulary = list(dict.fromkeys(self.vocabulary))
            return {
                "spellings": {
                    name: match_vocabulary(counts[name].table, vocabulary) for name in columns
                }
            }
        if not columns:
            return {}
        # Even `spelling` reads the other columns: a value that they confirm is not a typo.
        inputs = {
            name: to_text(name)
            for name, dtype in context.schema.items()
            if is_determinant_type(dtype)
            and name not in (context.target, *context.auxiliary_columns)
        } | {name: to_text(name) for name in columns}
        row_count = max(_MAX_SAMPLE_VALUE_COUNT // len(inputs), _MIN_SAMPLE_ROW_COUNT)
        sample = yield RandomRows(inputs, min(row_count, _MAX_SAMPLE_ROW_COUNT))
        spelled_columns = () if self.method == "dependency" else columns
        learned = yield from learn_repairs(sample, columns, spelled_columns)
        return {"spellings": learned["spellings"]} if self.method == "spelling" else dict(learned)

    @override
    def apply(self, state: State, context: Context) -> Iterator[Op]:
        repairs = {
            name: pl.coalesce(candidates)
            for name in context.columns
            if (candidates := list(self._build_candidates(name, state, context)))
        }
        hidden_names = {name: to_hidden_name(f"repair {name}") for name in repairs}
        if repairs:
            yield Set({hidden_names[name]: repair for name, repair in repairs.items()})
        columns = {name: col(name) for name in context.columns} if self.suffix else {}
        for name, hidden_name in hidden_names.items():
            repaired = pl.coalesce(pl.col(hidden_name), to_text(name))
            dtype = context.schema[name]
            # A spelling from `vocabulary` need not be a category of an Enum.
            is_open = bool(self.vocabulary) and isinstance(dtype, pl.Enum)
            columns[name] = repaired.cast(pl.Categorical if is_open else dtype)
        if columns:
            yield self.rewrite(columns)

    def _build_candidates(self, name: str, state: State, context: Context) -> Iterator[pl.Expr]:
        """Yield expressions for the new value of the column `name`, or null, by priority."""
        if (key := context.build_group_key(self.by)) is not None:
            majorities = state["majorities"][name]
            yield lookup_values(key, majorities[KEY], majorities["new"])
        if mappings := state.get("dependencies", {}).get(name):
            fields = (
                to_text(column).alias(str(index)) for index, column in enumerate([name, *mappings])
            )
            yield pl.struct(fields).map_batches(
                partial(apply_dependency_repairs, mappings), pl.String, is_elementwise=True
            )
        mapping = state.get("spellings", {}).get(name)
        if mapping is not None and is_text(context.schema[name]):
            spelling = lookup_values(to_text(name), mapping["old"], mapping["new"])
            yield evaluate_per_distinct_string(name, spelling, pl.String())
