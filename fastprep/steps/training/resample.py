"""The `Resample` step."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal, Self, override

import numpy as np
import polars as pl
from pydantic import Field, model_validator

from fastprep.core.expressions import Schema, build_shuffle_key, get_position, get_source_row_index
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.core.options import Names, Seed
from fastprep.core.schema import TableSchema
from fastprep.errors import DataError, UsageError, format_values, suggest_choices
from fastprep.messages import Message
from fastprep.names import col
from fastprep.ops import Add, Append, Op, Reject
from fastprep.resampling import imblearn, target_sizes
from fastprep.selectors import Columns
from fastprep.stats import Collect, StatCoroutine, gather_coroutines
from fastprep.stats.cutoffs import StratifiedCutoffs
from fastprep.stats.reserve import MemoryReservation
from fastprep.stats.spread import MeanCentroidDistance
from fastprep.step import ColumnStep, Context, Fit, State, Traits
from fastprep.steps._common.literals import ValueMapping
from fastprep.steps.training._classes import Classes, MaxClasses, count_classes
from fastprep.steps.training._feature_space import FeatureSpace
from fastprep.steps.training._new_rows import CLASS, NEIGHBOR, PARENT, ChainedRows, RowGenerator
from fastprep.steps.training._resamplers import SMOTE_K, InMemoryResampler, ResamplingResult

_FLAG, _PARENT_ROW, _NEIGHBOR_ROW = "is_synthetic", "parent_row", "neighbour_row"
_PROVENANCE_SCHEMA = {_FLAG: pl.Boolean(), _PARENT_ROW: pl.Int64(), _NEIGHBOR_ROW: pl.Int64()}
_DIRECTIONS = {"under": "shrinks", "tomek": "cleans", "enn": "cleans"}
_RANDOM_METHODS = ("over", "under")
_REASONS = {"tomek": "in a Tomek link", "enn": "has a neighbour of another class"}


class Resample(ColumnStep):
    """Balance the classes of the target by oversampling (SMOTE and variants) or undersampling.

    Only `recipe.clean` resamples. The original rows come first, unchanged and in order. New rows
    keep each column's type, and their `ids` are missing. Distances are measured on `columns`; in
    other columns, a new row copies its parent row.

    >>> import fastprep as fp
    >>> raw = pl.DataFrame({"rooms": [7, 8, 9, 9, 2, 4], "sold": [False] * 4 + [True] * 2})
    >>> fp.Recipe(fp.Resample(), target="sold").clean(raw).data["sold"].sum()
    4
    """

    positional = ("method",)

    columns: Columns | None = Field(
        default=None, description=ColumnStep.model_fields["columns"].description
    )
    method: str = Field(
        default="smote",
        kw_only=False,
        description=f"One of {', '.join(imblearn.IMBLEARN_EQUIVALENTS)} or, with the "
        "`imblearn` backend, the name of any of its samplers.",
    )
    ratio: float = Field(
        default=1.0,
        gt=0,
        le=1,
        description="The target ratio of each smaller class to the largest.",
    )
    counts: ValueMapping[Annotated[int, Field(ge=0)]] | None = Field(
        default=None,
        description="Instead of `ratio`: the target row count of each of these classes.",
    )
    repeat: int | None = Field(
        default=None,
        ge=1,
        description="Instead of `ratio`: multiply the size of the smallest class by this factor.",
    )
    fraction: float | None = Field(
        default=None,
        gt=0,
        le=1,
        description="Instead of `ratio`: the fraction of the largest class to keep.",
    )
    k: int | None = Field(
        default=None, ge=1, description="The number of neighbors: 5, or 3 for `enn`."
    )
    m: int | None = Field(
        default=None,
        ge=1,
        description="The number of neighbors that classify a row: 10 for `borderline`, 3 for "
        "`smote-enn`.",
    )
    standardize: bool = Field(
        default=True,
        description="Scale each column to unit variance before measuring distance.",
    )
    categorical: Names = Field(default=(), description="Numeric columns to treat as categories.")
    provenance: bool = Field(
        default=False,
        description=f"Add the columns `{_FLAG}`, `{_PARENT_ROW}` and `{_NEIGHBOR_ROW}`.",
    )
    seed: Seed = 0
    backend: Literal["numpy", "imblearn"] = Field(
        default="numpy", description="The implementation: built-in, or imbalanced-learn."
    )
    options: dict[str, Any] = Field(
        default={}, description="More arguments for an imbalanced-learn sampler."
    )
    max_classes: MaxClasses = None

    @model_validator(mode="after")
    def _validate_options(self) -> Self:
        if self.backend == "numpy" and self.method not in imblearn.IMBLEARN_EQUIVALENTS:
            raise ValueError(
                f"there is no method {self.method!r}. "
                f"{suggest_choices(self.method, imblearn.IMBLEARN_EQUIVALENTS)} "
                "imbalanced-learn's other samplers need backend='imblearn'"
            )
        if self.options and self.backend == "numpy":
            raise ValueError("`options` are for backend='imblearn'. Choose that, or remove them")
        known_options = imblearn.get_parameter_names(self.method) if self.options else ()
        for name in self.options.keys() - set(known_options):
            hint = suggest_choices(name, known_options)
            raise ValueError(f"{self.method} has no option {name!r}. {hint}")
        self._validate_size_options()
        return self

    def _validate_size_options(self) -> None:
        set_options = self.get_non_default_options()
        names = [name for name in ("ratio", "counts", "repeat", "fraction") if name in set_options]
        if len(names) > 1:
            raise ValueError(f"{format_values(names)} each say how much to resample. Give only one")
        unsupported: dict[str, Sequence[str]] = {
            "grows": ["fraction"],
            "shrinks": ["repeat"],
            "cleans": names,
        }
        if names and names[0] in unsupported[self._direction]:
            remedy = {"fraction": "Use method='under'", "repeat": "Use method='over' or 'smote'"}
            raise ValueError(
                f"`{names[0]}` does not go with method={self.method!r}. "
                + remedy.get(names[0], "Remove it, as this method decides how many rows to drop")
            )

    @property
    @override
    def traits(self) -> Traits:
        return Traits(
            training_only=True,
            resamples=True,
            requires_numeric=self.method not in _RANDOM_METHODS,
            skips_identifiers=self.method not in _RANDOM_METHODS,
            named_columns=self.categorical,
            collects_training_rows=self.method not in _RANDOM_METHODS or self.backend == "imblearn",
        )

    @override
    def select_columns(self, table_schema: TableSchema) -> Context:
        # A selector must not match the marker columns that an earlier Resample added.
        provenance_columns = _PROVENANCE_SCHEMA if _has_provenance(table_schema.schema) else ()
        excluded = (*table_schema.auxiliary_columns, *provenance_columns)
        context = super().select_columns(replace(table_schema, auxiliary_columns=excluded))
        context = replace(context, auxiliary_columns=table_schema.auxiliary_columns)
        if roles := {context.require_target(), *context.ids}.intersection(context.columns):
            raise UsageError(
                t"{format_values(roles)} is the target or an id. Leave it out of `columns`.",
                code="role_column_selected",
            )
        declared = context.match_columns(self.categorical)
        candidates = tuple(name for name in context.numeric_text_candidates if name not in declared)
        return replace(context, numeric_text_candidates=candidates)

    @override
    def fit(self, context: Context) -> Fit:
        features = FeatureSpace.from_columns(
            context.columns, context.schema, context.match_columns(self.categorical)
        )
        space = FeatureSpace((), ()) if self.method in _RANDOM_METHODS else features
        if not space.names and self.method not in _RANDOM_METHODS:
            raise UsageError(
                "There are no columns to measure distances on. Use method='over' or 'under'.",
                code="no_feature_columns",
            )
        count_coroutine = count_classes(
            [context.require_target()], context.schema, self.max_classes
        )
        if self.standardize and space.numeric:
            classes, space = yield from gather_coroutines(count_coroutine, space.learn_scales())
        else:
            classes = yield from count_coroutine
        if not len(classes):
            return {}
        if len(classes) == 1:
            raise DataError(
                t"All rows have the {classes.format_labels(0)} in {classes.name}, so there is "
                t"nothing to balance. Check the target, and the steps that drop rows before "
                t"this one.",
                code="single_class",
            )
        result, spread = yield from gather_coroutines(
            self._resample(classes, space, context),
            _compute_minority_spread(classes, features, context),
        )
        if len(empty_classes := np.flatnonzero(result.sizes == 0)):
            text = t"No row of {classes.format_labels(empty_classes)} is left."
            context.add_notice(Message(text, code="class_removed"))
        return {
            "classes": classes.to_records(before=classes.sizes, after=result.sizes),
            "minority_distance_to_centroid": spread,
            "_result": result,
            "_row_count": int(classes.sizes.sum()),
        }

    @override
    def train(self, state: State, context: Context) -> Iterator[Op]:
        if self.provenance and not _has_provenance(context.schema):
            yield Add(
                {
                    name: pl.lit(False if name == _FLAG else None, dtype)
                    for name, dtype in _PROVENANCE_SCHEMA.items()
                },
                auxiliary=True,
            )
        if (result := state.get("_result")) is None:
            return
        if isinstance(dropped := result.dropped, np.ndarray):
            dropped_mask = np.zeros(state["_row_count"], bool)
            dropped_mask[dropped] = True
            dropped = (
                pl.lit(pl.Series(dropped_mask)).gather(get_position()) if len(dropped) else None
            )
        if dropped is not None:
            reason = _REASONS.get(self.method.removeprefix("smote-"), "undersampled")
            yield Reject(dropped, pl.lit(reason), expected=True)
        if (new := ChainedRows(result.new)).count:
            yield Append(new.count, _OutputRows(new, self._writes_provenance(context)))

    @property
    def _direction(self) -> str:
        if self.method in imblearn.IMBLEARN_EQUIVALENTS:
            return _DIRECTIONS.get(self.method, "grows")
        return imblearn.get_sampling_direction(self.method)

    def _writes_provenance(self, context: Context) -> bool:
        return self.provenance or _has_provenance(context.schema)

    def _compute_target_sizes(self, classes: Classes) -> np.ndarray:
        sizes, grows = classes.sizes, self._direction == "grows"
        if self._direction == "cleans":
            return sizes
        if self.repeat is not None:
            return target_sizes.multiply_minority(sizes, self.repeat)
        if self.fraction is not None:
            return target_sizes.reduce_majority(sizes, self.fraction)
        if self.counts is None:
            resize = target_sizes.grow_to_ratio if grows else target_sizes.shrink_to_ratio
            return resize(sizes, self.ratio)
        sizes_after = sizes.copy()
        for class_index, count in classes.index_by_class(self.counts, "counts").items():
            if count < sizes[class_index] if grows else count > sizes[class_index]:
                raise DataError(
                    t"`counts` asks for {count:,} rows of {classes.format_labels(class_index)}, "
                    t"which has {sizes[class_index]:,}, but {self.method} only "
                    t"{'adds' if grows else 'drops'} rows. Change the count, or add a step with "
                    t"{'under' if grows else 'over'!r}.",
                    code="unreachable_class_size",
                )
            sizes_after[class_index] = count
        return sizes_after

    def _resample(
        self, classes: Classes, space: FeatureSpace, context: Context
    ) -> StatCoroutine[ResamplingResult]:
        sizes_after, method = self._compute_target_sizes(classes), self.method
        growth_method, _, cleaning_method = method.partition("-")
        if (
            (sizes_after == classes.sizes).all()
            and self._direction != "cleans"
            and not (cleaning_method or self.options)
        ):
            text = "The classes already have the sizes that were asked for."
            context.add_notice(Message(text, code="already_balanced"))
            return ResamplingResult(sizes_after)
        if method == "under" and self.backend == "numpy":
            kept = yield StratifiedCutoffs(
                build_shuffle_key(self.seed), classes.class_index, classes.sizes, sizes_after
            )
            return ResamplingResult(sizes_after, dropped=~kept)
        resampler = yield from self._collect_rows(classes, space, sizes_after, context)
        if method == "over" and (self.backend == "numpy" or self.repeat):
            return resampler.copy_rows(is_random=self.repeat is None)
        if self.backend == "imblearn":
            yield self._reserve_matrix_memory(resampler)
            return resampler.run_imblearn(method, self.k, self.m, self.options)
        if self._direction == "cleans":
            return resampler.remove_by_neighbors(method, self.k)
        oversampled = resampler.synthesize_rows(growth_method, self.k, self.m)
        return (
            resampler.remove_by_neighbors(cleaning_method, self.m, oversampled)
            if cleaning_method
            else oversampled
        )

    def _collect_rows(
        self, classes: Classes, space: FeatureSpace, sizes_after: np.ndarray, context: Context
    ) -> StatCoroutine[InMemoryResampler]:
        """Collect the rows that the method needs, or raise if they exceed the memory budget."""
        growing = np.flatnonzero(sizes_after > classes.sizes)
        needs_all_rows = self.backend == "imblearn" or self.method not in ("smote", "over")
        drops_only = self._direction != "grows" and self.method in imblearn.IMBLEARN_EQUIVALENTS
        null_columns = {
            *context.ids,
            *(_PROVENANCE_SCHEMA if _has_provenance(context.schema) else ()),
        }
        names = (
            space.names
            if drops_only
            else [name for name in context.schema if name not in null_columns]
        )
        count = classes.sizes.sum() if needs_all_rows else classes.sizes[growing].sum()
        if self.backend == "imblearn" or "-" in self.method:
            count = np.maximum(sizes_after, classes.sizes).sum()
        uses_profiles = (
            self.backend == "numpy"
            and self._direction == "grows"
            and space.categorical
            and not space.numeric
        )
        width = len(space.names) * (len(classes) if uses_profiles else 1)
        search_bytes = 40 * width + 32 * (max(self.k or SMOTE_K, self.m or 0) + 3) if width else 0
        purpose = "all rows" if needs_all_rows else f"the rows of {classes.format_labels(growing)}"
        remedy = "undersample in an earlier step, or use fewer `columns`"
        yield MemoryReservation(
            int(count) * (16 * len(names) + search_bytes), f"{purpose} for {self.method}", remedy
        )

        columns = {name: col(name) for name in names} | {CLASS: classes.class_index}
        columns |= {PARENT: get_source_row_index() + 1} if self._writes_provenance(context) else {}
        where = None if needs_all_rows else _build_class_mask(classes, growing)
        rows = yield Collect(columns, where, copies=2, remedy=remedy)
        if uses_profiles:
            space = yield from space.learn_class_profiles(classes, context.schema)
        return InMemoryResampler(rows, classes, space, sizes_after, self.seed, context.add_notice)

    def _reserve_matrix_memory(self, resampler: InMemoryResampler) -> MemoryReservation:
        category_count = sum(
            resampler.rows[name].n_unique() for name in resampler.space.categorical
        )
        rows = int(np.maximum(resampler.target_sizes, resampler.classes.sizes).sum())
        size = 24 * rows * (len(resampler.space.numeric) + category_count)
        if self.method in ("smote", "SMOTE", "SMOTEN") and not resampler.space.numeric:
            size += (
                24
                * int(
                    resampler.classes.sizes[resampler.target_sizes > resampler.classes.sizes].max(
                        initial=0
                    )
                )
                ** 2
            )
        return MemoryReservation(size, "imbalanced-learn's matrices", "use backend='numpy'")


@frozen_dataclass
class _OutputRows:
    """Generates new rows, with their hidden columns dropped or renamed for `provenance`."""

    generator: RowGenerator
    has_provenance: bool

    def __call__(self, start: int, stop: int) -> pl.DataFrame:
        rows = self.generator(start, stop).drop(CLASS, strict=False)
        if not self.has_provenance:
            return rows
        rows = rows.rename({PARENT: _PARENT_ROW, NEIGHBOR: _NEIGHBOR_ROW}, strict=False)
        return rows.with_columns(pl.lit(True).alias(_FLAG))


def _has_provenance(schema: Schema) -> bool:
    """Return whether an earlier step added the `provenance` columns."""
    return all(schema.get(name) == dtype for name, dtype in _PROVENANCE_SCHEMA.items())


def _build_class_mask(classes: Classes, class_indices: np.ndarray) -> pl.Expr:
    if len(class_indices) == 1:
        return classes.class_index == int(class_indices[0])
    return classes.class_index.is_in(class_indices.tolist())


def _compute_minority_spread(
    classes: Classes, features: FeatureSpace, context: Context
) -> StatCoroutine[float | None]:
    columns = [col(name) for name in features.numeric if context.schema[name].is_numeric()]
    return (
        yield MeanCentroidDistance(
            columns, classes.class_index == classes.minority_index, int(classes.sizes.min())
        )
    )
