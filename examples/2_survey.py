"""Convert the free-text answers of a household energy survey to numeric features."""

from pathlib import Path

import polars as pl
from tables import generate_survey

import fastprep as fp

Path("out/survey").mkdir(parents=True, exist_ok=True)
generate_survey().write_csv("out/survey/answers.csv")

countries = {"uk": ["UK", "U.K.", "Great Britain"], "us": ["USA", "U.S.", "United States"]}
recipe = fp.Recipe(
    # Normalize synonyms and null tokens, and split multi-valued answers.
    fp.Replace("country", synonyms=countries, match="loose", others="raise"),
    fp.MarkMissing(["comfort", "people"], ["?", "no answer", -99]),
    fp.Impute(["comfort", "people"], by="household"),
    fp.SplitCells("heating", separator=";", method="indicators"),
    # Compute the year-over-year difference, which is null in the first year.
    fp.Lag("kwh", method="difference", periods=12, by="household", order_by="asked"),
    fp.DropMissing("kwh_diff_12"),
    fp.DateParts("asked", parts=["year", "season"], keep_original=False),
    # area_m2 and area_ft2 are the same quantity in different units.
    fp.Prune(method="correlated", threshold=0.95),
    fp.Ordinal("comfort", order=["low", "fair", "high"]),
    fp.OneHot(["country", "asked_season"]),
    fp.Scale(["people", "area_m2"], method="minmax"),
    ids=["household"],
)
result = recipe.clean("out/survey/answers.csv")
table = result.data
print(result.report)
table.glimpse(max_items_per_column=5)

assert all(dtype.is_numeric() for dtype in table.drop("household").dtypes)
assert table.height == 10 * 36
assert table.select(pl.col("^country_.*$")).columns == ["country_uk", "country_us"]
assert {"heating_gas", "heating_solar", "heating_wood", "area_m2"} <= set(table.columns)
assert "area_ft2" not in table.columns
assert (table["people"].min(), table["people"].max()) == (0, 1)
# Differencing removes the seasonality and each household's baseline.
assert table["kwh_diff_12"].std() < table["kwh"].std() / 4
