"""Skewed and degenerate inputs for the memory benchmark, each with a recipe and reference SQL."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq

import fastprep as fp
from benchmarks import datasets, main_job
from benchmarks.datasets import insert_nulls
from benchmarks.peers import JobParameters

type BlockGenerator = Callable[[np.random.Generator, np.ndarray], dict[str, object]]


@dataclass(frozen=True)
class EdgeCase:
    input_path: Path
    recipe: fp.Recipe
    reference_query: str
    """A DuckDB query over the view `source` that returns the expected rows."""
    writes_rejects: bool = False


def _get_parquet(name: str, row_count: int, generate_columns: BlockGenerator) -> Path:
    """Return a cached file. `generate_columns` receives the row indices of each block."""

    def write_file(path: Path) -> None:
        blocks = []
        for offset in range(0, row_count, datasets.BLOCK_ROW_COUNT):
            indices = np.arange(offset, min(offset + datasets.BLOCK_ROW_COUNT, row_count))
            blocks.append(pl.LazyFrame(generate_columns(np.random.default_rng(offset), indices)))
        pl.concat(blocks).sink_parquet(path)

    return datasets.get_cached_path(f"{name}-{row_count}.parquet", write_file)


def build_duplicates_case(row_count: int) -> EdgeCase:
    """All rows are identical, so the rejects are larger than the memory budget."""
    row = datasets.generate_main_table(1).row(0, named=True)

    def generate_columns(rng: np.random.Generator, indices: np.ndarray) -> dict[str, object]:
        return {
            name: pl.repeat(value, len(indices), eager=True)
            for name, value in row.items()
            if value is not None
        }

    path = _get_parquet("duplicates", row_count, generate_columns)
    query = "SELECT DISTINCT * FROM source"
    return EdgeCase(path, fp.Recipe(fp.Dedupe()), query, writes_rejects=True)


def _build_grouped_median_case(
    name: str, row_count: int, generate_keys: Callable[[np.random.Generator, int], np.ndarray]
) -> EdgeCase:
    def generate_columns(rng: np.random.Generator, indices: np.ndarray) -> dict[str, object]:
        return {
            "g": generate_keys(rng, len(indices)),
            "x": insert_nulls(rng, rng.integers(0, 10**6, len(indices)) / 4),
        }

    query = (
        "SELECT g, coalesce(x, group_median, (SELECT median(x) FROM source)) AS x FROM source "
        "JOIN (SELECT g, median(x) AS group_median FROM source GROUP BY g) USING (g)"
    )
    recipe = fp.Recipe(fp.Impute("x", strategy="median", by="g"))
    return EdgeCase(_get_parquet(name, row_count, generate_columns), recipe, query)


def build_skewed_groups_case(row_count: int) -> EdgeCase:
    """One group holds 98% of the rows."""

    def generate_keys(rng: np.random.Generator, size: int) -> np.ndarray:
        return np.where(rng.random(size) < 0.02, rng.integers(1, 1000, size), 0)

    return _build_grouped_median_case("huge-group", 2 * row_count, generate_keys)


def build_many_groups_case(row_count: int) -> EdgeCase:
    return _build_grouped_median_case(
        "many-groups", 2 * row_count, lambda rng, size: rng.integers(0, row_count // 10, size)
    )


def build_high_cardinality_case(row_count: int) -> EdgeCase:
    """Impute the mode of a column in which almost every value is distinct."""

    def generate_columns(rng: np.random.Generator, indices: np.ndarray) -> dict[str, object]:
        user_ids = pl.Series(rng.integers(0, 20 * row_count, len(indices)))
        return {"user": insert_nulls(rng, "u" + user_ids.cast(pl.String))}

    mode_query = (
        "SELECT user FROM source WHERE user NOT NULL GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT 1"
    )
    return EdgeCase(
        _get_parquet("many-values", 2 * row_count, generate_columns),
        fp.Recipe(fp.Impute("user", strategy="mode")),
        f"SELECT coalesce(user, ({mode_query})) AS user FROM source",
    )


def build_distributions_case(row_count: int) -> EdgeCase:
    """Filter sorted, constant and heavy-tailed columns by median absolute deviation."""

    def generate_columns(rng: np.random.Generator, indices: np.ndarray) -> dict[str, object]:
        return {
            "sorted": indices.astype(float),
            "constant": np.full(len(indices), 0.1),
            "heavy": rng.standard_cauchy(len(indices)) ** 3,
        }

    condition = " AND ".join(
        f"abs({name} - (SELECT median({name}) FROM source)) <= "
        f"(SELECT 3.5 * mad({name}) / 0.6744897501960817 FROM source)"
        for name in ("sorted", "heavy")
    )
    return EdgeCase(
        _get_parquet("distributions", 2 * row_count, generate_columns),
        fp.Recipe(fp.Outliers(method="mad")),
        f"FROM source WHERE {condition}",
    )


def build_single_row_group_case(row_count: int) -> EdgeCase:
    def write_file(path: Path) -> None:
        table = datasets.generate_main_table(row_count).to_arrow()
        pq.write_table(table, path, row_group_size=row_count, compression="zstd")

    path = datasets.get_cached_path(f"one-row-group-{row_count}.parquet", write_file)
    return EdgeCase(path, fp.Recipe(fp.Dedupe()), "SELECT DISTINCT * FROM source")


EDGE_CASES: dict[str, Callable[[int], EdgeCase | JobParameters]] = {
    "duplicates": build_duplicates_case,
    "huge-group": build_skewed_groups_case,
    "many-groups": build_many_groups_case,
    "many-values": build_high_cardinality_case,
    "distributions": build_distributions_case,
    "one-row-group": build_single_row_group_case,
    "5000-columns": lambda row_count: main_job.build_float_job(row_count * 5 // 8, 5000),
    "long-text": lambda row_count: main_job.build_long_text_job(row_count // 2),
    "10000-files": lambda row_count: main_job.build_small_files_job(row_count // 2, 10_000),
    "keep-last": main_job.VARIANTS["keep-last"],
}
