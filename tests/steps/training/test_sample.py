import polars as pl
import pytest

import fastprep as fp
from fastprep.core.expressions import build_shuffle_key
from fastprep.stats import cutoffs
from fastprep.testing import StepContract, create_partitioned_budget


class TestSample(StepContract):
    step = fp.Sample(fraction=0.35, by="plan")
    data = pl.DataFrame({"n": range(100), "plan": ["a"] * 60 + ["b"] * 20 + [None] * 20})

    def test_groups_keep_their_proportions_and_rows_their_order(self):
        kept = self.recipe.clean(self.data).data
        assert dict(kept["plan"].value_counts().rows()) == {"a": 21, "b": 7, None: 7}
        assert kept["n"].is_sorted()


@pytest.mark.parametrize("margin", [6.0, 0.01], ids=["usual", "bracket missed"])
@pytest.mark.parametrize("rows", [0, 1, 1234, 4999])
def test_keeps_the_rows_with_the_lowest_random_keys(rows, margin, monkeypatch):
    monkeypatch.setattr(cutoffs, "_MARGIN", margin)
    data = pl.DataFrame({"n": range(5000)})
    kept = (
        fp.Recipe(fp.Sample(rows, seed=3))
        .clean(data, memory=create_partitioned_budget(data, 3))
        .data
    )
    assert kept.equals(data.sort(build_shuffle_key(3, pl.col("n"))).head(rows).sort("n"))


def test_asking_for_more_rows_than_there_are_keeps_them_all():
    result = fp.Recipe(fp.Sample(9)).clean(pl.DataFrame({"n": [1, 2]}))
    assert result.data.height == 2
    assert "only 2 rows" in result.report.notices[0]


def test_requires_rows_or_fraction():
    with pytest.raises(fp.UsageError, match="either `rows` or `fraction`"):
        fp.Sample()
