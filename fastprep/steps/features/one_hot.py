"""Defines the `OneHot` step."""

from collections.abc import Generator, Iterator
from dataclasses import replace
from typing import Any, Literal, Self, override

import polars as pl
from pydantic import Field, PositiveInt, model_validator

from fastprep.core.expressions import Schema, is_missing
from fastprep.core.identifiers import find_identifier_rule
from fastprep.errors import UsageError, format_values
from fastprep.messages import Message
from fastprep.names import col, to_hidden_name
from fastprep.ops import Add, Keep, Op, Remove, Set
from fastprep.stats import Count, Counts, ValueCounts
from fastprep.step import Context, Fit, State, Traits
from fastprep.steps._common.column_order import make_unique_names, order_new_columns
from fastprep.steps.features import _categories
from fastprep.steps.features._categories import CategoryEncoder

# Up to this many categories, one string comparison per category is faster than hashing.
_MAX_COMPARED_CATEGORIES = 12
_MIN_IDENTIFIER_DISTINCT_COUNT = 20


class OneHot(CategoryEncoder):
    """One-hot encode categories, as one Int8 column `<column>_<category>` per category.

    Categories are sorted, and an Enum keeps its declared order. If the training data has nulls,
    they are a last category, `<column>_missing`; otherwise null counts as unseen. Unlike in
    scikit-learn, an unseen category is never encoded like the one that `drop_first` dropped.

    >>> import fastprep as fp
    >>> raw = pl.DataFrame({"by": ["car", "bus", "car"]})
    >>> fp.Recipe(fp.OneHot()).clean(raw).data.to_dict(as_series=False)
    {'by_bus': [0, 1, 0], 'by_car': [1, 0, 1]}
    """

    drop_first: bool = Field(default=False, description="Drop the first category's column.")
    max_levels: PositiveInt = Field(
        default=1000, description="The maximum number of categories in a column. More is an error."
    )
    unknown: Literal["auto", "zeros", "indicator", "null", "raise", "reject"] = Field(
        default="auto",
        description="How to handle an unseen category: all zeros, a 1 in `<column>_unknown`, all "
        "null, an error, or a rejected row. `auto` is `zeros`, or `raise` with `drop_first`.",
    )
    keep_original: bool = Field(default=False, description="Keep the original columns too.")

    @model_validator(mode="after")
    def _validate_unknown(self) -> Self:
        if self.drop_first and self.unknown == "zeros":
            raise ValueError(
                "with `drop_first`, all zeros mean the first category, so choose another `unknown`"
            )
        return self

    @property
    @override
    def learns_schema(self) -> bool:
        return True

    @property
    @override
    def traits(self) -> Traits:
        return replace(super().traits, names_columns_by_value=True)

    @override
    def fit(self, context: Context) -> Fit:
        row_count, value_counts = yield (
            Count(),
            {name: Counts(col(name), top=self.max_levels) for name in context.columns},
        )
        encodings, used_names = {}, set(context.schema)
        for name, counts in value_counts.items():
            if counts.distinct > self.max_levels:
                raise UsageError(
                    t"Column {name!r} has {counts.distinct:,} categories, over the "
                    t"{self.max_levels:,} of `max_levels`. Increase `max_levels`, group rare "
                    t"categories, list the column in `ids`, or use TargetEncode.",
                    code="too_many_categories",
                )
            if not counts.total:
                context.add_no_values_notice(name)
                continue
            categories = _categories.sort_categories(counts.values, context.schema[name])
            has_nulls = counts.total < row_count
            labels = _categories.get_category_labels(categories)[self.drop_first :]
            if has_nulls:
                labels.append("missing")
            if self.unknown == "indicator":
                labels.append("unknown")
            default_names = [f"{name}_{label}" for label in labels]
            names = make_unique_names(default_names, used_names)
            if renamed := [
                new for new, old in zip(names, default_names, strict=True) if new != old
            ]:
                context.add_notice(
                    Message(
                        t"Duplicate column names have a number added: {format_values(renamed)}.",
                        code="columns_renamed",
                    )
                )
            encodings[name] = {"levels": categories, "missing": has_nulls, "names": names}
        if not isinstance(self.columns, tuple) and (
            identifiers := [
                name for name in encodings if _is_likely_identifier(name, value_counts[name])
            ]
        ):
            column_count = sum(len(encodings[name]["names"]) for name in identifiers)
            context.add_notice(
                Message(
                    t"Names or ids seem to be in {format_values(identifiers, 10)}, which became "
                    t"{column_count:,} columns. Name the `columns` to encode, or list these among "
                    t"the recipe's `ids`.",
                    code="identifiers_encoded",
                )
            )
        return {"encodings": encodings}

    @override
    def get_report_state(self, state: State) -> State:
        return {
            "levels": {name: encoding["levels"] for name, encoding in state["encodings"].items()}
        }

    @override
    def apply(self, state: State, context: Context) -> Iterator[Op]:
        encodings = {
            name: encoding
            for name, encoding in state["encodings"].items()
            if name in context.columns
        }
        policy = self.unknown
        if policy == "auto":
            policy = "raise" if self.drop_first else "zeros"
        indicators = {}
        for name, encoding in encodings.items():
            dtype = context.schema[name]
            masks, is_unseen = yield from _build_category_masks(name, dtype, encoding)
            yield _categories.build_unknown_category_op(
                policy, is_unseen, name, dtype, "seen in training", "'indicator'"
            )
            output_masks = masks[self.drop_first :]
            if policy == "indicator":
                output_masks.append(is_unseen)
            for output_name, mask in zip(encoding["names"], output_masks, strict=True):
                indicator = pl.when(mask).then(pl.lit(1, pl.Int8)).otherwise(pl.lit(0, pl.Int8))
                indicators[output_name] = (
                    pl.when(~is_unseen).then(indicator) if policy == "null" else indicator
                )
        yield Add(indicators)
        new_names = {name: encoding["names"] for name, encoding in encodings.items()}
        yield Keep(order_new_columns(context.schema, new_names, self.keep_original))

    @override
    def invert(self, state: State, context: Context, present: Schema) -> Iterator[Op]:
        for name, encoding in state["encodings"].items():
            names = encoding["names"]
            if not all(output_name in present for output_name in names) or (
                not names and name in present
            ):
                continue
            # Decode by argmax, which tolerates round-off from inverting a later Scale.
            scores = [col(output_name).cast(pl.Float64) for output_name in names]
            if self.drop_first:
                scores.insert(0, 1 - pl.sum_horizontal(scores or [0.0], ignore_nulls=False))
            score_list = pl.concat_list(scores)
            code = pl.when(score_list.list.max() > 1e-6).then(score_list.list.arg_max())
            if name not in present:
                yield Set(
                    {
                        name: _categories.decode_categories(
                            code, encoding["levels"], context.schema[name]
                        )
                    }
                )
            yield Remove(names)


def _is_likely_identifier(name: str, counts: ValueCounts) -> bool:
    has_many_values = counts.distinct >= _MIN_IDENTIFIER_DISTINCT_COUNT
    rule = find_identifier_rule(name, pl.String())
    has_identifier_name = rule is not None and not (rule.is_category or rule.min_digit_count)
    return (has_many_values and 2 * counts.distinct > counts.total) or (
        has_identifier_name and counts.distinct > 2
    )


def _build_category_masks(
    name: str, dtype: pl.DataType, encoding: dict[str, Any]
) -> Generator[Op, None, tuple[list[pl.Expr], pl.Expr]]:
    """Yield helper ops, and return a mask per category (null last) and the mask of unseen rows."""
    categories = encoding["levels"]
    null_masks = [is_missing(name, dtype)] if encoding["missing"] else []
    if dtype == pl.String and len(categories) <= _MAX_COMPARED_CATEGORIES:
        comparisons = {
            to_hidden_name(f"is {index} {name}"): col(name).eq_missing(category)
            for index, category in enumerate(categories)
        }
        yield Set(comparisons)
        masks = [*map(pl.col, comparisons), *null_masks]
        return masks, ~pl.any_horizontal(masks)
    hidden_name = to_hidden_name(f"code {name}")
    yield Set({hidden_name: _categories.encode_categories(name, dtype, categories)})
    code = pl.col(hidden_name)
    masks = [*(code.eq_missing(index) for index in range(len(categories))), *null_masks]
    return masks, ~pl.any_horizontal(code.is_not_null(), *null_masks)
