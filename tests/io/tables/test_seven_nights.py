"""A week of vendor files, loaded each night by one unchanged command, against pandas."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
from click.testing import CliRunner

from fastprep.cli import build_application

RECIPE = Path(__file__).parents[3] / "examples/nightly.yaml"
COUNTRIES = {"ann": "NZ", "bob": "PE", "cat": "FI"}


def generate_orders(day, first_id):
    """Return 30 orders that were updated on `day`. Consecutive days share 10 of them."""
    generator = np.random.default_rng(day)
    return pd.DataFrame(
        {
            "order_id": range(first_id, first_id + 30),
            "customer": generator.choice(list(COUNTRIES), 30),
            "amount": generator.integers(100, 9000, 30) / 100,
            "updated": pd.Timestamp(2027, 1, day),
        }
    )


def test_seven_nights(destination, landing, monkeypatch):
    monkeypatch.chdir(landing.parent)
    pd.Series(COUNTRIES, name="country").rename_axis("customer").to_csv("customers.csv")
    reference = ["--reference", "customers=customers.csv"]
    accepted = []

    def run_command(*arguments):
        result = CliRunner().invoke(build_application(), [*arguments, *reference])
        assert result.exit_code == 0, result.output

    def run_night(*expected_rows):
        run_command(
            *("clean", "landing", "--fitted", "fit.json", *destination.flags, "--mode", "upsert"),
            *("--key", "order_id", "--order-by", "updated"),
            *("--rejects", "rejects", "--report", "report.json"),
        )
        accepted.extend(expected_rows)
        versions = pd.concat(accepted).sort_values("updated", kind="stable")
        expected = versions.drop_duplicates("order_id", keep="last").sort_values("order_id")
        expected = expected.assign(
            updated=expected["updated"].dt.strftime("%Y-%m-%d"),
            country=expected["customer"].map(COUNTRIES),
        )
        rows = destination.fetch_rows("order_id, customer, amount, CAST(updated AS text), country")
        assert sorted(rows) == list(expected.itertuples(index=False, name=None))
        report = json.loads(Path("report.json").read_text())
        return report["files_skipped"], report["rows_rejected"], len(report["rejected_files"])

    days = {day: generate_orders(day, 20 * day) for day in range(1, 8)}
    days[1].to_csv(landing / "1.csv", index=False)
    run_command("fit", "landing", "--recipe", str(RECIPE), "-o", "fit.json")
    assert run_night(days[1]) == (0, 0, 0)

    # An overlapping file. Day 3's file is late.
    days[2].to_csv(landing / "2.csv", index=False)
    assert run_night(days[2]) == (1, 0, 0)

    # A renamed column, another date format, and a corrected file under its old name.
    renamed = days[4].rename(columns={"amount": "total"})
    renamed.to_csv(landing / "4.csv", index=False, date_format="%d/%m/%Y")
    corrected = days[2].assign(amount=(days[2]["amount"] + 1).round(2))
    corrected.to_csv(landing / "2.csv", index=False)
    assert run_night(corrected, days[4]) == (1, 0, 0)

    # The late file has older versions of day 4's orders. An error page replaces day 5's file.
    days[3].to_csv(landing / "3.csv", index=False)
    (landing / "5.csv").write_text("<!DOCTYPE html>\n<html><body>502 Bad Gateway</body></html>\n")
    assert run_night(days[3]) == (3, 0, 1)

    # Unknown customers, and a cut file. The error page is still there.
    misspelled = days[6].copy()
    misspelled.loc[12:14, "customer"] += "?"
    misspelled.to_csv(landing / "6.csv", index=False)
    archive = gzip.compress(days[7].to_csv(index=False).encode())
    (landing / "7.csv.gz").write_bytes(archive[:-40])
    assert run_night(days[6].drop(range(12, 15))) == (4, 3, 2)
    assert run_night() == (5, 0, 2)  # A rerun finds only the damaged files.

    # The rejects are corrected and replayed, and both damaged files are sent again.
    rejects = pd.read_csv(max(Path("rejects").iterdir()), dtype=str)
    rejects["customer"] = rejects["customer"].str.rstrip("?")
    rejects.to_csv(landing / "6_corrected.csv", index=False)
    days[5].to_csv(landing / "5.csv", index=False)
    (landing / "7.csv.gz").write_bytes(archive)
    assert run_night(days[6].loc[12:14], days[5], days[7]) == (5, 0, 0)

    assert run_night() == (8, 0, 0)
