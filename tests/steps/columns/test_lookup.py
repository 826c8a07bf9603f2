"""`Lookup` and foreign keys, compared with DuckDB's joins."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from polars.testing import assert_frame_equal

import fastprep as fp
from fastprep.cli import build_application
from fastprep.testing import StepContract, create_partitioned_budget

pytestmark = pytest.mark.filterwarnings("ignore::fastprep.FastprepNotice")

CUSTOMERS = pl.DataFrame(
    {"customer": [1, 2, 3, None, None], "country": ["NZ", "PE", None, "x", "y"]}
)
ORDERS = pl.DataFrame({"customer": [2, 9, None, 1, 2, 3], "kg": [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]})
REFERENCES = {"customers": CUSTOMERS}
RECIPE = fp.Recipe(fp.Lookup("customers", "customer"))
COUNTRIES = ["PE", None, None, "NZ", "PE", None]


class TestLookup(StepContract):
    step = fp.Lookup("customers", "customer")
    data = ORDERS
    references = REFERENCES


class TestForeignKey(StepContract):
    step = fp.Rule("customer", reference="customers", action="flag")
    data = ORDERS
    references = REFERENCES


@pytest.fixture(params=[False, True], ids=["in memory", "spilled"])
def spill(request):
    return request.param


def get_memory(data, spill):
    return create_partitioned_budget(data, 4, spill)


@pytest.mark.parametrize("keys", [["a"], ["a", "b"]])
def test_lookup_equals_duckdb_left_join(keys, spill):
    generator = np.random.default_rng(0)

    def build_keys(row_count):
        frame = pl.DataFrame(
            {
                "a": generator.zipf(1.2, row_count) % 900,
                "b": generator.choice(["x", "y"], row_count),
            }
        )
        return frame.with_columns(pl.when(pl.col("a") != 5).then("a")).with_row_index("row")

    data = build_keys(3000)
    reference = build_keys(3000).unique(keys, maintain_order=True)
    reference = reference.select(*keys, number="row", items=pl.concat_list("row", "row"))
    recipe = fp.Recipe(fp.Filter("row % 7 > 0"), fp.Lookup("table", keys))
    result = recipe.clean(data, references={"table": reference}, memory=get_memory(data, spill))
    expected = duckdb.sql(
        f"SELECT data.*, number, items FROM data LEFT JOIN reference USING ({', '.join(keys)}) "
        "WHERE row % 7 > 0 ORDER BY row"
    ).pl()
    assert_frame_equal(result.data, expected)
    assert (result.report.bytes_spilled > 0) == spill
    assert result.report.source_reads == 1


@pytest.mark.parametrize(
    ("step", "rejected_rows"),
    [
        (fp.Lookup("customers", "customer", unmatched="reject"), [2, 3]),
        (fp.Rule("customer", reference="customers"), [2]),
    ],
)
def test_unmatched_rows_are_rejected(step, rejected_rows, spill):
    memory = get_memory(ORDERS, spill)
    result = fp.Recipe(step).clean(ORDERS, rejects=True, references=REFERENCES, memory=memory)
    assert result.rejects["_row"].to_list() == rejected_rows
    assert result.rejects["_reason"][0] == "customer = 9 is not in customers"
    for data in (ORDERS, {"customer": 9, "kg": 1.0}):
        with pytest.raises(fp.DataError, match="customer = 9"):
            result.fitted.transform(data, references=REFERENCES)


def test_unmatched_rows_give_a_notice():
    [notice] = RECIPE.clean(ORDERS, references=REFERENCES).report.notices
    assert (notice.code, notice.fields["row_count"]) == ("unmatched_keys", 2)


@pytest.mark.parametrize("step", [RECIPE.steps[0], fp.Rule("customer", reference="customers")])
def test_repeated_reference_key_raises(step, spill):
    customers = pl.DataFrame({"customer": [*range(200), 17]})
    with pytest.raises(fp.DataError, match="customer = 17") as caught:
        fp.Recipe(step).clean(
            ORDERS, references={"customers": customers}, memory=get_memory(customers, spill)
        )
    assert caught.value.code == "duplicate_reference_key"


@pytest.mark.parametrize(
    ("keys", "reference_keys"),
    [
        (pl.Series([7, 8], dtype=pl.Int8), pl.Series([7, 264])),
        (pl.Series([7.0, 8.5]), pl.Series([7, 8])),
        (pl.Series([7.0, float("nan")]), pl.Series([7.0, float("nan")])),
        (pl.Series([7, -1]), pl.Series([7, 2**64 - 1], dtype=pl.UInt64)),
        (pl.Series([7, 8]), pl.Series(["7", "008"])),
        (pl.Series([7, 8]), pl.Series([Decimal("7.0"), Decimal("8.5")])),
        (
            pl.Series(["a", "b"], dtype=pl.Categorical),
            pl.Series(["a", "c"], dtype=pl.Enum(["c", "a"])),
        ),
        (
            pl.Series([datetime(2026, 1, day, tzinfo=UTC) for day in (1, 2)]),
            pl.Series([datetime(2026, 1, day, tzinfo=UTC) for day in (1, 3)])
            .dt.convert_time_zone("Asia/Tokyo")
            .dt.cast_time_unit("ms"),
        ),
    ],
    ids=lambda keys: str(keys.dtype),
)
def test_keys_of_different_types_match_by_value(keys, reference_keys, spill):
    data, reference = pl.DataFrame({"k": keys}), pl.DataFrame({"id": reference_keys, "v": [1, 2]})
    recipe = fp.Recipe(fp.Lookup("table", "k", reference_key="id", prefix="table_"))
    result = recipe.clean(data, references={"table": reference}, memory=get_memory(data, spill))
    assert result.data["table_v"].to_list() == [1, None]


@pytest.mark.parametrize(
    ("references", "code"),
    [
        (None, "missing_reference"),
        ({"customer": CUSTOMERS}, "missing_reference"),
        ("customers.csv", "invalid_references"),
        ({"customers": CUSTOMERS.rename({"customer": "id"})}, "unknown_column"),
        ({"customers": CUSTOMERS.rename({"country": "kg"})}, "duplicate_column"),
        ({"customers": pl.DataFrame({"customer": [date(2026, 1, 1)]})}, "incompatible_key_types"),
    ],
)
def test_unusable_reference_raises(references, code):
    with pytest.raises(fp.UsageError) as caught:
        RECIPE.clean(ORDERS, references=references)
    assert caught.value.code == code


def test_recipe_cannot_name_a_file():
    with pytest.raises(fp.UsageError) as caught:
        fp.Lookup("data/customers.csv", "customer")
    assert caught.value.code == "invalid_option"


def test_empty_reference_matches_nothing(spill):
    references = {"customers": CUSTOMERS.clear()}
    result = RECIPE.clean(ORDERS, references=references, memory=get_memory(ORDERS, spill))
    assert_frame_equal(result.data, ORDERS.with_columns(country=pl.lit(None, pl.String)))


def test_fit_freezes_column_formats_and_stores_no_path_or_row(tmp_path):
    path = tmp_path / "customers.csv"
    path.write_text("customer,since,zip,note\n1,25/12/2020,01234,1\n2,01/02/2021,Q9Z,2\n")
    recipe = fp.Recipe(fp.Lookup("customers", "customer", ["since", "zip"]))
    text = recipe.fit(ORDERS, references={"customers": path}).to_json()
    assert "customers.csv" not in text
    assert "Q9Z" not in text
    path.write_text("zip,customer,since,note\n555,2,03/04/2022,text\n777,B7,03/04/2022,\n")
    fitted, references = fp.Fitted.from_json(text), {"customers": path}
    expected = {"customer": 2, "kg": 1.0, "since": date(2022, 4, 3), "zip": "555"}
    assert fitted.transform(ORDERS, references=references).row(0, named=True) == expected
    assert fitted.transform({"customer": 2, "kg": 1.0}, references=references) == expected


def test_record_uses_the_reference_of_each_call():
    fitted, record = RECIPE.fit(ORDERS, references=REFERENCES), {"customer": 2, "kg": 1.0}
    moved = {"customers": CUSTOMERS.with_columns(country=pl.lit("FR"))}
    countries = [
        fitted.transform(record, references=references)["country"]
        for references in (REFERENCES, REFERENCES, moved)
    ]
    assert countries == ["PE", "PE", "FR"]


def test_output_cannot_overwrite_a_reference(tmp_path):
    path = tmp_path / "customers.parquet"
    CUSTOMERS.write_parquet(path)
    with pytest.raises(fp.UsageError):
        RECIPE.clean(ORDERS, path, references={"customers": path})
    assert_frame_equal(pl.read_parquet(path), CUSTOMERS)


def test_command_line_binds_references(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ORDERS.write_csv("orders.csv")
    CUSTOMERS.write_csv("a=b.csv")
    (tmp_path / "r.yaml").write_text("steps:\n- lookup: {reference: customers, on: customer}\n")
    arguments = ["clean", "orders.csv", "-o", "out.parquet", "--recipe", "r.yaml", "--json-logs"]
    failure = CliRunner().invoke(build_application(), arguments)
    assert json.loads(failure.stderr.splitlines()[-1])["code"] == "missing_reference"
    assert (
        CliRunner()
        .invoke(build_application(), [*arguments, "--reference", "customers=a=b.csv"])
        .exit_code
        == 0
    )
    assert pl.read_parquet("out.parquet")["country"].to_list() == COUNTRIES
