import datetime as dt

import polars as pl

import fastprep as fp
from fastprep.testing import StepContract

PEOPLE = pl.DataFrame(
    {
        "age": [31, -99, None, 40],
        "kg": [-99.0, 70.5, None, float("nan")],
        "job": ["?", "cook", None, "-99"],
        "born": [dt.date(1900, 1, 1), dt.date(1990, 5, 1), None, None],
    }
)


class TestMarkMissing(StepContract):
    step = fp.MarkMissing(values=["?", -99, "1900-01-01"])
    data = PEOPLE

    def test_sentinels_match_in_each_type(self):
        result = self.recipe.clean(self.data)
        assert result.data.null_count().row(0) == (2, 2, 3, 3)
        assert result.data.schema == self.data.schema
        assert result.report.steps[0].cells_changed == 5

    def test_fractional_sentinel_matches_no_integer(self):
        data = pl.DataFrame({"n": pl.Series([1, 2], dtype=pl.UInt8)})
        assert fp.Recipe(fp.MarkMissing("n", [1.5, -254])).clean(data).data.equals(data)


class TestDropMissing(StepContract):
    step = fp.DropMissing(["age", "kg"])
    data = PEOPLE

    def test_reason_names_the_columns(self):
        rejects = self.recipe.clean(self.data, rejects=True).rejects
        assert rejects.select("_row", "_reason").rows() == [
            (3, "missing age, kg"),
            (4, "missing kg"),
        ]

    def test_how_all_requires_every_column_missing(self):
        assert fp.Recipe(fp.DropMissing(how="all")).clean(self.data).data["age"].to_list() == [
            31,
            -99,
            40,
        ]
