"""`mode` when workers write the parts."""

import polars as pl
import pytest

import fastprep as fp
from tests.engine.scheduling.test_cluster import client  # noqa: F401

pytestmark = pytest.mark.xdist_group("cluster")


def test_second_partitioned_write_requires_mode(client, tmp_path):  # noqa: F811
    first, second, output = tmp_path / "n1.csv", tmp_path / "n2.csv", tmp_path / "t"
    first.write_text("day,n\nmon,1\ntue,2\n")
    second.write_text("day,n\ntue,20\nwed,30\n")
    options = {"partition_by": "day", "cluster": client}
    fp.Recipe().clean(first, output, **options)
    with pytest.raises(fp.UsageError) as caught:
        fp.Recipe().clean(second, output, **options)
    assert caught.value.code == "mode_required"
    result = fp.Recipe().clean(second, output, mode="replace_partitions", **options)
    assert result.data.collect().rows() == [("tue", 20), ("wed", 30)]
    assert sorted(pl.read_parquet(output)["n"]) == [1, 20, 30]
