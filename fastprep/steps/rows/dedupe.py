"""The `Dedupe` step: exact duplicates, and near-duplicates through `fastprep.linkage`."""

from collections.abc import Iterator
from typing import ClassVar, Literal, Self, override

import polars as pl
from pydantic import Field, model_validator

from fastprep.core.expressions import to_hashable
from fastprep.core.options import Name, Names, Seed
from fastprep.core.state_format import StateFormat
from fastprep.errors import ColumnTypeError, UsageError
from fastprep.ops import DUPLICATE_OF, IS_DUPLICATE, Add, Op, Reject, Repeats
from fastprep.selectors import Columns, Kind, is_kind
from fastprep.step import ColumnStep, Context, Fit, State, Traits
from fastprep.steps._common.ordering import RowOrder
lazy from fastprep.linkage.deduplication import LinkageSettings
lazy from fastprep.steps.rows import _near_duplicates

_FLAG_NAME = "is_duplicate"
_FUZZY_KINDS: tuple[Kind, ...] = ("text", "numeric", "temporal", "boolean")
_MAX_FUZZY_COLUMN_COUNT = 100
_FUZZY_OPTIONS = ("threshold", "block_by", "must_match", "max_cluster_size", "seed")


class Dedupe(ColumnStep):
    """Drop, flag or cluster duplicate rows, exact or fuzzy.

    The method `exact` compares values for equality. Null equals null, and -0.0 equals 0.0, but a
    row whose `columns` are all null matches no other row unless `nulls_equal` is set.

    The method `fuzzy` finds near-duplicates, such as one person with a typo and a missing phone
    number, by probabilistic record linkage. It learns each column's weight from the rows, without
    labels, and collects the compared columns in memory.

    A rejected row names the kept row and, with `fuzzy`, its match probability.

    >>> import fastprep as fp
    >>> raw = pl.DataFrame({"user": ["a", "b", "a"], "visit": [1, 2, 3]})
    >>> fp.Recipe(fp.Dedupe("user", keep="last")).clean(raw).data.rows()
    [('b', 2), ('a', 3)]
    >>> name = ["Maria Alvarez", "Tom Okafor", "Maria Alvares", "Li Wen"]
    >>> street = ["4 Elm Road", "17 High Street", "4 ELM ROAD", "90 Quay Lane"]
    >>> recipe = fp.Recipe(fp.Dedupe(method="fuzzy", action="cluster"))
    >>> recipe.clean(pl.DataFrame({"name": name, "street": street})).data["cluster_id"].to_list()
    [0, 1, 0, 2]
    """

    state_format: ClassVar[StateFormat] = StateFormat(table_keys=("examples",), max_line_count=20)

    columns: Columns | None = Field(
        default=None,
        kw_only=False,
        description="The columns to compare. By default, `exact` compares whole rows, and `fuzzy` "
        "all columns but the target, the ids and nested columns.",
    )
    method: Literal["exact", "fuzzy"] = Field(
        default="exact", description="Whether duplicates are equal rows or similar rows."
    )
    keep: Literal["first", "last", "none"] | None = Field(
        default=None,
        description="Which row of each group of duplicates is kept. The default is `first`, or "
        "`last` with `order_by`.",
    )
    order_by: Names = Field(
        default=(),
        description="For `exact`, the columns that define first and last, such as an update time. "
        "Ties keep input order, and a null loses to any value.",
    )
    action: Literal["drop", "flag", "cluster"] = Field(
        default="drop",
        description="`drop` rejects the other rows, and `flag` adds a boolean column. `cluster`, "
        "for `fuzzy`, adds an integer column that is equal in duplicates.",
    )
    name: Name = Field(
        default=_FLAG_NAME,
        min_length=1,
        description="The name of the added column. For `cluster`, the default is `cluster_id`.",
    )
    nulls_equal: bool = Field(
        default=False,
        description="For `exact`, whether rows whose `columns` are all null are duplicates of each "
        "other. Without `columns`, they always are.",
    )
    threshold: float = Field(
        default=0.9,
        gt=0,
        lt=1,
        description="For `fuzzy`, the minimum match probability of a pair of duplicates.",
    )
    block_by: Names = Field(
        default=(),
        description="For `fuzzy`, blocking keys: two rows are compared only if they are equal in "
        "at least one of these columns. By default, the keys are chosen automatically.",
    )
    must_match: Names = Field(
        default=(),
        description="For `fuzzy`, columns in which all duplicates are equal, ignoring case, "
        "accents and punctuation. Null equals only null.",
    )
    max_cluster_size: int = Field(
        default=100,
        ge=2,
        description="For `fuzzy`, the maximum number of distinct rows in a cluster. A larger "
        "cluster is split at its weakest matches, with a notice.",
    )
    seed: Seed = Field(
        default=0, ge=0, description="For `fuzzy`, the seed of the samples that fit the model."
    )

    @model_validator(mode="after")
    def _validate_method_options(self) -> Self:
        methods = dict.fromkeys(_FUZZY_OPTIONS, ("fuzzy",)) | dict.fromkeys(
            ("nulls_equal", "order_by"), ("exact",)
        )
        self.validate_options_apply("method", methods)
        if self.action == "cluster" and self.method != "fuzzy":
            raise ValueError("action='cluster' requires method='fuzzy'")
        if self.order_by and (self.columns is None or self.keep == "none"):
            raise ValueError("`order_by` needs the key `columns`, and `keep` of 'first' or 'last'")
        return self

    @property
    def _resolved_keep(self) -> Literal["first", "last", "none"]:
        return self.keep or ("last" if self.order_by else "first")

    @property
    @override
    def learns(self) -> bool:
        return self.method == "fuzzy"

    @property
    @override
    def traits(self) -> Traits:
        named_columns = self.columns if isinstance(self.columns, tuple) else ()
        return Traits(
            collects_training_rows=self.method == "fuzzy",
            excluded_columns=self.must_match,
            key_columns=(*named_columns, *self.block_by, *self.must_match),
        )

    @override
    def takes(self) -> tuple[Kind, ...]:
        return _FUZZY_KINDS if self.method == "fuzzy" else ("everything",)

    @override
    def get_report_state(self, state: State) -> State:
        return _near_duplicates.summarize_model(state) if self.method == "fuzzy" else state

    @override
    def fit(self, context: Context) -> Fit | State:
        if self.method == "exact":
            return {}
        return _near_duplicates.fit_model(
            self._build_settings(context), self._resolved_keep, context.schema
        )

    @override
    def train(self, state: State, context: Context) -> Iterator[Op]:
        return self._build_ops(state, context, is_training=True)

    @override
    def apply(self, state: State, context: Context) -> Iterator[Op]:
        return self._build_ops(state, context, is_training=False)

    def _build_ops(self, state: State, context: Context, is_training: bool) -> Iterator[Op]:
        if self.method == "fuzzy":
            settings = self._build_settings(context)
            yield from _near_duplicates.build_ops(
                settings, self._resolved_keep, context.schema, state, is_training
            )
            reason = pl.format(
                "near-duplicate (score {}) of ", pl.col(_near_duplicates.SCORE).round(4)
            )
        else:
            # Whole rows include columns that were not there at fit.
            source_column = context.conventions.source_column
            row_columns = [name for name in context.schema if name != source_column]
            names = row_columns if self.columns is None else list(context.columns)
            _validate_not_empty(names)
            keys = [to_hashable(name, context.schema[name]) for name in names]
            order = RowOrder(context.match_columns(self.order_by), context.schema)
            yield from order.build_checks()
            nulls_equal = self.nulls_equal or self.columns is None
            yield Repeats(keys, self._resolved_keep, nulls_equal, order.build_sort_keys())
            reason = pl.lit("duplicate of ")

        if self.action == "drop":
            yield Reject(pl.col(IS_DUPLICATE), reason, pl.col(DUPLICATE_OF), expected=True)
        elif self.action == "flag":
            yield Add({self.name: pl.col(IS_DUPLICATE)})
        else:
            name = "cluster_id" if self.name == _FLAG_NAME else self.name
            yield Add({name: pl.col(_near_duplicates.CLUSTER_ID)}, auxiliary=True)

    def _build_settings(self, context: Context) -> LinkageSettings:
        _validate_not_empty(list(context.columns))
        if (column_count := len(context.columns)) > _MAX_FUZZY_COLUMN_COUNT:
            raise UsageError(
                t"method='fuzzy' compares at most {_MAX_FUZZY_COLUMN_COUNT} columns, but "
                t"{column_count} are selected. Set `columns` to those that identify an entity.",
                code="too_many_columns",
            )
        block_by = context.match_columns(self.block_by)
        must_match = context.match_columns(self.must_match)
        for column in (*block_by, *must_match):
            dtype = context.schema[column]
            if dtype != pl.Null and not is_kind(dtype, _FUZZY_KINDS):
                raise ColumnTypeError(
                    t"Column {column!r} has type {dtype}, which `block_by` and `must_match` do not "
                    t"support. Use a text, numeric, temporal or boolean column.",
                    code="unsupported_key_type",
                )
        return LinkageSettings(
            columns=context.columns,
            blocking_keys=tuple(block_by),
            must_match=tuple(must_match),
            threshold=self.threshold,
            max_cluster_size=self.max_cluster_size,
            seed=self.seed,
        )


def _validate_not_empty(names: list[str]) -> None:
    if not names:
        raise UsageError(
            t"`columns` selects no column to compare. Select at least one.", code="no_columns"
        )
