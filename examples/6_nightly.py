"""Load a landing directory into a Delta table each night, with one unchanged call."""

import shutil
from pathlib import Path

import polars as pl

import fastprep as fp

DIRECTORY = Path("out/nightly")
LANDING = DIRECTORY / "landing"
HEADER = "order_id,customer,amount,updated\n"


def run_nightly_job(title):
    result = fp.Fitted.load(DIRECTORY / "fitted.json").clean(
        LANDING,
        DIRECTORY / "orders",
        output_format="delta",
        mode="upsert",
        key="order_id",
        order_by="updated",
        references={"customers": DIRECTORY / "customers.csv"},
        rejects=DIRECTORY / "rejects",
    )
    print(f"\n{title}\n{result.report}")
    return result


shutil.rmtree(DIRECTORY, ignore_errors=True)
LANDING.mkdir(parents=True)
(DIRECTORY / "customers.csv").write_text("customer,country\nann,NZ\nbob,PE\n")
(LANDING / "monday.csv").write_text(HEADER + "1,ann,10.5,2027-01-04\n2,bob,20.5,2027-01-04\n")

# Fit once, on a file that is known to be valid. The fit freezes the column types.
fp.Recipe.load(Path(__file__).with_name("nightly.yaml")).fit(
    LANDING, DIRECTORY / "fitted.json", references={"customers": DIRECTORY / "customers.csv"}
)
run_nightly_job("Monday: the first load creates the table")

(LANDING / "tuesday.csv").write_text(
    "order_id,customer,total,updated\n2,bob,22.5,05/01/2027\n3,anne,30.5,05/01/2027\n"
)
tuesday = run_nightly_job("Tuesday: a renamed column, another date format, a misspelled customer")
assert (tuesday.report.files_skipped, tuesday.report.rows_rejected) == (1, 1)

(LANDING / "sunday.csv").write_text(HEADER + "2,bob,19.5,2027-01-03\n")
(LANDING / "wednesday.csv").write_text("<html><body>502 Bad Gateway</body></html>")
run_nightly_job("Wednesday: a late file with an older version, and an error page")

corrected = tuesday.rejects.collect().with_columns(customer=pl.lit("ann"))
corrected.write_csv(LANDING / "tuesday_corrected.csv")
(LANDING / "wednesday.csv").write_text(HEADER + "4,bob,40.5,2027-01-06\n")
run_nightly_job("Thursday: the corrected rejects, and Wednesday's file again")

friday = run_nightly_job("Friday: nothing is new")
assert friday.report.files_skipped == 5
assert friday.data.collect().sort("order_id").select("amount", "country").rows() == [
    (10.5, "NZ"),
    (22.5, "PE"),
    (30.5, "NZ"),
    (40.5, "PE"),
]
