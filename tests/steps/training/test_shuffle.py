import polars as pl
from scipy.stats import spearmanr

import fastprep as fp
from fastprep.testing import StepContract


class TestShuffle(StepContract):
    step = fp.Shuffle()
    data = pl.DataFrame({"n": range(400)})

    def test_gives_every_row_once_in_an_order_set_by_the_seed(self):
        first, second = (fp.Recipe(fp.Shuffle(seed)).clean(self.data).data["n"] for seed in (0, 1))
        assert first.sort().equals(self.data["n"])
        assert abs(spearmanr(first, self.data["n"]).statistic) < 0.15
        assert abs(spearmanr(first, second).statistic) < 0.15

    def test_new_data_keeps_its_order(self):
        assert self.recipe.fit(self.data).clean(self.data).data.equals(self.data)

    def test_mixes_synthetic_and_original_rows(self):
        data = self.data.with_columns(y=pl.col("n") < 40)
        labels = fp.Recipe(fp.Resample(), fp.Shuffle(), target="y").clean(data).data["y"]
        assert labels.sum() == 360
        assert 0.35 < labels.tail(200).mean() < 0.65
