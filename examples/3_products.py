"""Clean a product table, derive features, and select those that predict sales."""

from datetime import date

import polars as pl
from tables import generate_products

import fastprep as fp

raw = generate_products()
roles = {"target": "sold", "ids": ["sku"]}

feature_recipe = fp.Recipe(
    fp.Math("price", method="abs"),
    fp.CleanText("category", case="lower"),
    fp.Bin("price", edges=[20, 80], labels=["budget", "middle", "premium"], suffix="_band"),
    fp.OneHot(["category", "price_band"]),
    fp.DaysTo("launched", country="US"),
    fp.Interact(["rating", "kg"]),
    fp.Cluster(["kg", "litres"], k=3, name="parcel"),
    fp.OneHot("parcel"),
    **roles,
)
features = feature_recipe.clean(raw).data
features.glimpse(max_items_per_column=5)

assert raw["price"].min() < 0 < features["price"].min()
assert sum(name.startswith("category_") for name in features.columns) == 3
assert features["price_band_budget"].sum() == (features["price"] < 20).sum()
assert features["rating_x_kg"].equals(features["rating"] * features["kg"])
# The clusters correspond to the three parcel sizes.
parcels = features.group_by(pl.col("^parcel_.*$")).agg(
    spread=pl.col("kg").max() / pl.col("kg").min()
)
assert parcels.height == 3
assert parcels["spread"].max() < 1.5

# A fitted recipe also transforms one record. This date is two days before Independence Day.
record = raw.row(0, named=True) | {"launched": date(2025, 7, 2)}
assert feature_recipe.fit(raw).transform(record)["launched_days_to_holiday"] == 2

# Forward selection finds the two columns from which `sold` was generated.
selected = fp.Recipe(fp.SelectFeatures(method="forward", k=2), **roles).clean(features).data
print("Forward selection keeps", selected.columns)
assert selected.columns == ["sku", "launched", "price", "rating", "sold"]

# kg and litres are highly correlated, so three components explain 95% of the variance.
pca = fp.PCA(["price", "rating", "kg", "litres"], variance=0.95, standardize=True)
reduced = fp.Recipe(pca, **roles).clean(features).data.select(pl.col("^pc_.*$"))
print(reduced.head(3))
assert reduced.columns == ["pc_1", "pc_2", "pc_3"]
