import json
import pickle

import numpy as np
import polars as pl
import pytest

import fastprep as fp
from fastprep.engine.memory.budget import Budget

WORDS = pl.Series(["late", "parcel", "kind", "driver", "never", "came", "wet", "box"])


def generate_orders(row_count, seed):
    """Return a random table. Tables with different seeds have disjoint ids."""
    rng = np.random.default_rng(seed)
    serial = pl.Series(np.arange(row_count) + (seed + 1) * 1_000_003)
    words = [WORDS.gather(rng.integers(0, 8, row_count)) for _ in range(5)]
    return pl.DataFrame(
        {
            "order": serial.shuffle(seed),
            "customer": "C" + serial.cast(pl.String),
            "note": pl.select(pl.concat_str(map(pl.lit, words), separator=" ")).to_series(),
            "day": pl.Series(rng.integers(19_000, 19_400, row_count, np.int32)).cast(pl.Date),
            "region": pl.Series(list("nsewcx")).gather(
                rng.choice(6, row_count, p=[0.4, 0.3, 0.15, 0.1, 0.049, 0.001])
            ),
            "plan": pl.Series(["basic", "plus"]).gather(rng.integers(0, 2, row_count)),
            "paid": rng.random(row_count) < 0.8,
            "age": pl.Series(rng.integers(18, 90, row_count)).set(
                pl.Series(rng.random(row_count) < 0.1), None
            ),
            "income": rng.lognormal(10.6, 0.6, row_count).astype(int),
            "kg": rng.normal(75, 14, row_count).round(1),
            "gain": np.where(rng.random(row_count) < 0.8, 0, rng.lognormal(7, 1, row_count)),
        }
    )


@pytest.fixture(scope="module")
def fitted():
    return fp.Fitted.from_json(
        fp.Recipe(fp.Impute("age"), target="paid").fit(generate_orders(2000, 0)).to_json()
    )


def test_batches_from_the_training_distribution_pass(fitted):
    assert sum(fitted.check(generate_orders(200, seed)).ok for seed in range(1, 101)) >= 99
    assert fitted.check(generate_orders(200_000, 101))


def test_sampled_reference_with_declared_ids():
    fitted = fp.Recipe(ids=["order", "customer"]).fit(generate_orders(50_000, 0))
    assert fitted.reference["sampled"] < fitted.reference["rows"] == 50_000
    assert fitted.check(generate_orders(200, 1))
    assert fitted.check(generate_orders(50_000, 2))


def swap_columns(first, second):
    return {first: pl.col(second), second: pl.col(first)}


@pytest.mark.parametrize("row_count", [200, 20_000])
@pytest.mark.parametrize(
    ("change", "kind"),
    [
        ({"kg": pl.col("kg") * 2.2}, "range"),
        ({"income": pl.col("income") * 2}, "shift"),
        ({"gain": pl.col("gain") / 10}, "shift"),
        (swap_columns("age", "income"), "range"),
        (swap_columns("region", "plan"), "unseen"),
        (swap_columns("note", "customer"), "shift"),
        ({"age": pl.when(pl.col("order") % 4 > 0).then("age")}, "missing"),
        ({"kg": pl.when(pl.col("order") % 10 > 0).then("kg").otherwise(np.nan)}, "missing"),
        ({"paid": ~pl.col("paid")}, "shift"),
        ({"day": pl.col("day").dt.offset_by("-3y")}, "range"),
        ({"kg": pl.format("{} kg", "kg")}, "type"),
    ],
)
def test_breach_names_its_columns(fitted, row_count, change, kind):
    result = fitted.check(generate_orders(row_count, 1).with_columns(**change))
    assert not result
    assert set(result.failed_columns) == set(change)
    assert {entry.column for entry in result.breaches if entry.kind == kind} == set(change)


def test_later_dates_and_schema_differences_pass(fitted):
    batch = generate_orders(500, 1).with_columns(
        pl.col("day").dt.offset_by("2y"), pl.col("age").cast(pl.Float32), shop=1
    )
    result = fitted.check(batch.drop("paid").select(pl.all().reverse()))
    assert result
    assert {(entry.column, entry.kind) for entry in result.notes} >= {
        ("paid", "absent"),
        ("shop", "extra"),
    }


def test_absent_column_and_empty_batch_fail(fitted):
    assert fitted.check(generate_orders(200, 1).drop("kg")).failed_columns == ["kg"]
    assert not fitted.check(generate_orders(200, 1).clear())


def test_all_null_training_column_may_have_values():
    fitted = fp.Recipe().fit(pl.DataFrame({"kg": [1.5] * 30, "note": [None] * 30}))
    assert fitted.check(pl.DataFrame({"kg": [1.5] * 30, "note": ["late"] * 30}))


@pytest.mark.parametrize("row_count", [200, 5000, 1_000_000])
def test_integer_measurements_are_distinguished_from_ids(row_count):
    rng = np.random.default_rng(0)
    ids = {
        "serial": rng.permutation(row_count) + 7,
        "account": rng.integers(10**7, 10**8, row_count),
    }
    measures = {
        "income": rng.lognormal(11, 0.6, row_count).astype(int),
        "price": rng.integers(20_000, 120_000, row_count),
    }
    columns = fp.Recipe().fit(pl.DataFrame(ids | measures)).reference["columns"]
    assert [entry["role"] for entry in columns.values()] == ["id", "id", "number", "number"]


def test_limit_options_change_the_result(fitted):
    heavier = generate_orders(5000, 1).with_columns(pl.col("kg") + 6)
    assert fitted.check(heavier).failed_columns == ["kg"]
    assert fitted.check(heavier, max_shift="30%")
    assert fitted.check(heavier, ignore="KG")
    one_new = generate_orders(200, 1).with_columns(
        plan=pl.when(pl.row_index() > 0).then("plan").otherwise(pl.lit("gold"))
    )
    assert fitted.check(one_new)
    assert fitted.check(one_new, max_unseen=0).breaches[0].examples == ("gold",)
    with pytest.raises(fp.UsageError, match="max_missing"):
        fitted.check(heavier, max_missing=5)


def test_batch_file_is_read_with_the_training_formats(tmp_path):
    def write_csv(name, table):
        table.write_csv(tmp_path / name, separator=";", decimal_comma=True, date_format="%d/%m/%Y")
        return tmp_path / name

    fitted = fp.Recipe(fp.Cast({"kg": "float"})).fit(
        write_csv("train.csv", generate_orders(1000, 0))
    )
    early = generate_orders(3000, 1).filter(pl.col("day").dt.day() <= 12)
    assert fitted.check(write_csv("same.csv", early))
    pounds = early.with_columns((pl.col("kg") * 2.2).round(1))
    assert fitted.check(write_csv("pounds.csv", pounds)).failed_columns == ["kg"]
    with_invalid_age = early.with_columns(
        age=pl.when(pl.row_index() == 700).then(pl.lit("old")).otherwise("age")
    )
    [breach] = fitted.check(write_csv("stray.csv", with_invalid_age)).breaches
    assert (breach.column, breach.kind, breach.examples) == ("age", "type", ("old",))


def test_reference_stores_no_id_or_free_text():
    train = generate_orders(2000, 0).with_columns(
        mail=pl.format("p{}@example.org", pl.row_index() % 20)
    )
    fitted = fp.Recipe().fit(train)
    for serialized in (fitted.to_json(), pickle.dumps(fitted).decode("latin-1")):
        for name in ("order", "customer", "note", "mail"):
            assert not any(str(value) in serialized for value in train[name])
    assert not any("edges" in fitted.reference["columns"][name] for name in ("order", "customer"))


def test_reference_is_independent_of_partitioning(tmp_path):
    train = generate_orders(40_000, 0).select("order", "region", "kg")
    for index, part in enumerate(train.iter_slices(7001)):
        part.write_parquet(tmp_path / f"{index}.parquet")
    small = Budget(
        partition_bytes=100_000, bucket_bytes=100_000, cache_bytes=0, result_bytes=10**7, threads=2
    )
    streamed = fp.Recipe().clean(tmp_path, memory=small)
    assert streamed.report.source_reads == 1
    assert dict(streamed.fitted.reference) == dict(fp.Recipe(fp.Impute()).fit(train).reference)


def test_sample_does_not_alias_with_periodic_data():
    train = (
        pl.DataFrame({"weekday": np.arange(200_000) % 8}).cast(pl.String).select("d" + pl.first())
    )
    levels = fp.Recipe().fit(train).reference["columns"]["literal"]["levels"]
    assert list(levels.values()) == pytest.approx([sum(levels.values()) / 8] * 8, rel=0.1)


def test_damaged_reference_is_rejected(fitted):
    data = json.loads(fitted.to_json())
    del data["reference"]["columns"]["kg"]["low"]
    with pytest.raises(fp.UsageError, match="damaged"):
        fp.Fitted.from_json(json.dumps(data)).check(generate_orders(10, 1))
