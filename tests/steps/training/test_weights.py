import polars as pl
import pytest
from sklearn.utils.class_weight import compute_sample_weight

import fastprep as fp
from fastprep.testing import StepContract


class TestWeights(StepContract):
    step = fp.Weights()
    data = pl.DataFrame({"x": range(10), "y": list("abacabaaab")})
    target = "y"

    def test_weights_match_scikit_learn_and_are_reported(self):
        result = self.recipe.clean(self.data)
        expected = compute_sample_weight("balanced", self.data["y"].to_list())
        assert result.data["weight"].to_list() == pytest.approx(expected)
        rarest = result.report.to_dict()["steps"][0]["learned"]["classes"][-1]
        assert rarest == {"class": "c", "rows": 1, "weight": pytest.approx(10 / 3)}

    def test_weights_reflect_resampled_classes(self):
        recipe = fp.Recipe(fp.Resample("over", ratio=0.5), fp.Weights(), target="y")
        totals = recipe.clean(self.data).data.group_by("y").agg(pl.sum("weight"))
        assert totals["weight"].to_list() == pytest.approx([4, 4, 4])

    def test_transform_adds_no_weights(self):
        assert self.recipe.fit(self.data).transform(self.data).columns == ["x", "y"]

    def test_no_column_is_overwritten(self):
        with pytest.raises(fp.UsageError, match="two columns named 'x'"):
            fp.Recipe(fp.Weights("x"), target="y").clean(self.data)


def test_later_steps_skip_the_weights():
    data = pl.DataFrame({"x": [1.0, 2.0, 3.0, 4.0], "y": [0, 0, 0, 1]})
    steps = fp.Weights(), fp.Scale(), fp.Select(fp.numeric())
    assert fp.Recipe(*steps, target="y").clean(data).data["weight"][-1] == 2
