"""Categorical codes differ between workers, so nested keys must be hashed by value."""

import polars as pl
import pytest

import fastprep as fp
from fastprep.engine.memory.budget import MB, Budget
from fastprep.testing import assert_frames_close
from tests.engine.scheduling.test_cluster import client  # noqa: F401

pytestmark = pytest.mark.xdist_group("cluster")

BUDGET = Budget(
    partition_bytes=4000, bucket_bytes=4000, cache_bytes=0, result_bytes=64 * MB, threads=2
)
TAG, KEY_COUNT = pl.col("tag"), 400


@pytest.mark.parametrize(
    ("key", "dtype"),
    [
        (pl.concat_list(TAG), pl.List(pl.Categorical)),
        (pl.concat_arr(TAG), pl.Array(pl.Categorical, 1)),
        (pl.struct(tags=pl.concat_list(TAG)), pl.Struct({"tags": pl.List(pl.Categorical)})),
    ],
    ids=["list", "array", "struct"],
)
def test_two_workers_match_nested_categorical_keys(client, tmp_path, key, dtype):  # noqa: F811
    index = pl.int_range(2 * KEY_COUNT)
    data = pl.select(
        tag=pl.format("{} {}", pl.lit(tmp_path.name), index % KEY_COUNT),
        value=pl.when(index < KEY_COUNT).then(index / 1),
    ).select("value", key=key.cast(dtype))
    data.write_parquet(path := tmp_path / "input.parquet", row_group_size=70)
    recipe = fp.Recipe(fp.Impute("value", strategy="median", by="key"), fp.Dedupe())
    assert_frames_close(
        recipe.clean(path, cluster=client, memory=BUDGET).data, data.head(KEY_COUNT)
    )
