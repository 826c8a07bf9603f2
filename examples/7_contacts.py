"""Standardize, repair, deduplicate and mask a contact list, and audit every change."""

import secrets
from pathlib import Path

import polars as pl
from contacts import generate_contacts

import fastprep as fp

directory = Path("out/contacts")
directory.mkdir(parents=True, exist_ok=True)
contacts = generate_contacts().with_row_index("_row", offset=1)
contacts.drop("_row", "person", "true_city").write_csv(directory / "raw.csv")

recipe = fp.Recipe(
    fp.StandardizeEmails("email", errors="null"),
    fp.StandardizePhones("phone", region="US", errors="null"),
    fp.CleanText("street", case="title"),
    fp.Repair("city", method="spelling"),
    fp.Dedupe(method="fuzzy"),
    # Mask last: similar values have unrelated hashes, and so do two formats of one value.
    fp.Mask("email"),
    fp.Mask("phone", method="partial"),
    fp.Mask("name", method="redact"),
)
result = recipe.clean(
    directory / "raw.csv",
    directory / "clean.csv",
    rejects=directory / "rejects.csv",
    changes=directory / "changes.csv",
    report=directory / "report.html",
    # A real job sets FASTPREP_MASK_KEY instead, so that its hashes agree between runs.
    mask_key=secrets.token_hex(32),
)
clean, rejects, changes = result.data.collect(), result.rejects.collect(), result.changes.collect()
print(result, clean.head(5), changes.filter(_step="repair").head(5), sep="\n")

# The changes file accounts for every changed value, and each repair is correct.
assert changes.height == sum(step.cells_changed for step in result.report.steps)
repairs = changes.filter(_step="repair").join(contacts.cast({"_row": pl.Int64}), on="_row")
assert repairs["_new"].equals(repairs["true_city"])
assert repairs.height >= 0.9 * (contacts["city"] != contacts["true_city"]).sum()

# Nearly every duplicate is dropped, and nobody is lost.
kept = contacts.filter(~pl.col("_row").is_in(rejects["_row"].to_list()))
assert kept["person"].n_unique() == contacts["person"].n_unique()
assert rejects.height >= 0.95 * (contacts.height - contacts["person"].n_unique())

# No output has a name, an email address or a phone number of the input.
personal_values = pl.concat(contacts["name", "email", "phone"]).drop_nulls()
for name in ("clean.csv", "rejects.csv", "changes.csv", "report.html"):
    text = (directory / name).read_text(encoding="utf-8")
    assert not any(value in text for value in personal_values if value != "n/a")
