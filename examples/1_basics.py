"""Cast types, impute nulls, drop duplicates and outliers, then balance classes in three ways."""

from pathlib import Path

import fastprep as fp

customers = Path(__file__).with_name("customers.csv")

# The reader parses "n/a" and "?" as null, and trims " south ".
profile = fp.profile(customers, "out/basics/profile.html", target="churned")
print(profile)
profile.plots.missing().savefig("out/basics/missing.png")
profile.plots.box("income").savefig("out/basics/income_iqr.png")
profile.plots.histogram("balance").savefig("out/basics/balance_zscore.png")

recipe = fp.Recipe(
    fp.Cast({"joined": "date", "plan": "category"}),
    fp.Dedupe(),
    fp.Impute(["age", "income"], strategy="median"),
    fp.Impute("score", strategy="mean"),
    fp.Impute(["region", "plan"], strategy="mode"),
    fp.Outliers("income", method="iqr"),
    fp.Outliers("balance", method="zscore"),
    target="churned",
    ids=["customer"],
)
# The HTML report compares each column's distribution before and after cleaning.
result = recipe.clean(customers, rejects=True, report="out/basics/run.html")
clean = result.data
print(result.report)
print(result.rejects.select("_row", "_step", "_reason"))

assert clean["customer"].is_unique().all()
assert sum(clean.null_count().row(0)) == 0
assert clean["income"].max() < 100_000 < profile["income"].max
assert clean["balance"].max() < 3_000 < profile["balance"].max
assert clean.height + result.rejects.height == profile.rows


def count_classes(table):
    churned_count = table["churned"].sum()
    return table.height - churned_count, churned_count


stayed_count, churned_count = count_classes(clean)
print(f"{'':8}stayed churned\nbefore  {stayed_count:6} {churned_count:7}")
expected_sizes = {"smote": stayed_count, "over": stayed_count, "under": churned_count}
for method, expected_size in expected_sizes.items():
    resampling_recipe = fp.Recipe(fp.Resample(method), target="churned", ids=["customer"])
    counts = count_classes(resampling_recipe.clean(clean).data)
    print(f"{method:8}{counts[0]:6} {counts[1]:7}")
    assert counts == (expected_size, expected_size)
