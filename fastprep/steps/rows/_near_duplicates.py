"""The statistics, ops and state of `Dedupe(method="fuzzy")`."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from fastprep.core.expressions import SOURCE_ROW_INDEX, Schema, get_source_row_index
from fastprep.errors import format_values
from fastprep.linkage.deduplication import LinkageResult, LinkageSettings, find_near_duplicates
from fastprep.linkage.model import MatchModel
from fastprep.messages import Message
from fastprep.names import col, to_hidden_name
from fastprep.ops import DUPLICATE_OF, IS_DUPLICATE, ComputeAll, Note, Op
from fastprep.stats import Collect
from fastprep.step import DIAGNOSTICS, Fit, State

CLUSTER_ID = to_hidden_name("cluster id")
SCORE = to_hidden_name("match score")
_IS_IN_LARGE_BLOCK = to_hidden_name("in large block")
_IS_IN_SPLIT_CLUSTER = to_hidden_name("in split cluster")
_HAS_RELATED_ROW = to_hidden_name("has related row")
_OUTPUT_SCHEMA: Schema = {
    IS_DUPLICATE: pl.Boolean(),
    DUPLICATE_OF: pl.Int64(),
    CLUSTER_ID: pl.Int64(),
    SCORE: pl.Float64(),
    _IS_IN_LARGE_BLOCK: pl.Boolean(),
    _IS_IN_SPLIT_CLUSTER: pl.Boolean(),
    _HAS_RELATED_ROW: pl.Boolean(),
}
_MEMORY_REMEDY = "compare fewer `columns`, or deduplicate subsets of the rows separately"
# Bytes for each row: its candidate pairs, and the (collected, peak) size of each of its values.
_PAIR_BYTES = 230
_TEXT_BYTES, _FIXED_WIDTH_BYTES = (28, 64), (8, 45)


def fit_model(settings: LinkageSettings, keep: str, schema: Schema) -> Fit:
    """Fit the model. Its clusters of the training rows stay in the state, for `build_ops`."""
    copies = _estimate_copies(settings, schema)
    rows = yield Collect(_get_inputs(settings), copies=copies, remedy=_MEMORY_REMEDY)
    result = find_near_duplicates(rows, settings)
    state: State = result.model.to_dict(settings.columns)
    for column, count in zip(state["columns"].values(), result.conflict_counts, strict=True):
        column["separates_rows"] = bool(count)
    return state | {
        "_outputs": _build_outputs(rows, result, keep),
        # Weights disclose no value, so the report shows those of masked columns too.
        DIAGNOSTICS: summarize_model(state) | _build_diagnostics(rows, result, settings),
    }


def build_ops(
    settings: LinkageSettings, keep: str, schema: Schema, state: State, is_training: bool
) -> Iterator[Op]:
    """Yield the ops that write the hidden output columns and report the limits that applied."""
    inputs = _get_inputs(settings)
    if is_training:
        outputs = state["_outputs"]
        yield ComputeAll(inputs, lambda _: outputs, _OUTPUT_SCHEMA, copies=1)
    else:
        model = MatchModel.from_dict(state, settings.columns)

        def cluster_rows(rows: pl.DataFrame) -> pl.DataFrame:
            return _build_outputs(rows, find_near_duplicates(rows, settings, model), keep)

        copies = _estimate_copies(settings, schema)
        yield ComputeAll(inputs, cluster_rows, _OUTPUT_SCHEMA, copies=copies, remedy=_MEMORY_REMEDY)
    split_notice = Message(
        t"Clusters with more than max_cluster_size={settings.max_cluster_size} distinct rows were "
        t"split at their weakest matches. Raise `threshold`, or add `must_match` columns",
        code="cluster_split",
    )
    yield Note(pl.col(_IS_IN_SPLIT_CLUSTER), split_notice)
    yield Note(pl.col(_HAS_RELATED_ROW), _build_related_notice(state))
    # Automatic blocking uses every column, so its large blocks are normal and only counted.
    if settings.blocking_keys:
        block_notice = Message(
            t"Some blocks of `block_by` are too large to compare all of their pairs, so each of "
            t"their rows was compared with its neighbors in sorted order",
            code="large_block",
        )
        yield Note(pl.col(_IS_IN_LARGE_BLOCK), block_notice)


def _build_related_notice(state: State) -> Message:
    names = [name for name, column in state["columns"].items() if column["separates_rows"]]
    example = f", such as {format_values(names)}" if names else ""
    return Message(
        t"Rows that resemble another row were kept, because they conflict in columns that tell "
        t"related rows apart{example}. To merge them, leave those columns out of `columns`",
        code="related_rows_kept",
    )


def summarize_model(state: State) -> State:
    """Return the bits of evidence that equal and different values of each column give."""
    names = list(state["columns"])
    weights = MatchModel.from_dict(state, names).compute_average_weights().round(1).tolist()
    return {
        "weight": {
            name: {"equal": equal, "different": different}
            for name, (equal, different) in zip(names, weights, strict=True)
        }
    }


def _get_inputs(settings: LinkageSettings) -> dict[str, pl.Expr]:
    inputs = {name: col(name) for name in settings.input_columns}
    return inputs | {SOURCE_ROW_INDEX: get_source_row_index()}


def _estimate_copies(settings: LinkageSettings, schema: Schema) -> float:
    """Return the peak memory of the linkage as a multiple of the size of its input."""
    sizes = [
        _TEXT_BYTES if schema[name] == pl.String else _FIXED_WIDTH_BYTES
        for name in settings.input_columns
    ]
    collected_bytes, peak_bytes = np.sum([*sizes, (8, _PAIR_BYTES)], axis=0)
    return float(peak_bytes / collected_bytes)


def _build_outputs(rows: pl.DataFrame, result: LinkageResult, keep: str) -> pl.DataFrame:
    indices, first = np.arange(rows.height), result.labels
    last_by_label = indices.copy()
    np.maximum.at(last_by_label, first, indices)
    last = last_by_label[first]
    if keep == "none":
        kept = np.where(indices == first, last, first)
    else:
        kept = first if keep == "first" else last
    columns = {
        IS_DUPLICATE: kept != indices,
        DUPLICATE_OF: rows[SOURCE_ROW_INDEX].gather(kept),
        CLUSTER_ID: (np.cumsum(first == indices) - 1)[first],
        SCORE: result.scores,
        _IS_IN_LARGE_BLOCK: result.is_in_large_block,
        _IS_IN_SPLIT_CLUSTER: result.is_in_split_cluster,
        _HAS_RELATED_ROW: result.has_related_row,
    }
    return pl.DataFrame(columns, schema=_OUTPUT_SCHEMA)


def _build_diagnostics(
    rows: pl.DataFrame, result: LinkageResult, settings: LinkageSettings
) -> State:
    cluster_sizes = np.bincount(result.labels)
    pairs = result.examples.with_row_index("pair", offset=1)
    pairs = pairs.with_columns(row=pl.concat_list("left", "right")).explode("row")
    example_rows = rows[pairs["row"]]
    examples = {
        "_pair": pairs["pair"],
        "_score": pairs["score"].round(4),
        "_is_match": pairs["is_match"],
        "_row": example_rows[SOURCE_ROW_INDEX] + 1,
    }
    return {
        "pairs_compared": result.candidate_count,
        "clusters": int((cluster_sizes > 1).sum()),
        "largest_cluster": int(cluster_sizes.max(initial=0)),
        "rows_in_split_clusters": int(result.is_in_split_cluster.sum()),
        "large_blocks": result.large_block_count,
        "largest_block": result.largest_block_size,
        "examples": pl.DataFrame(
            examples | {name: example_rows[name] for name in settings.columns}
        ),
    }
