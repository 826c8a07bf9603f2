"""Tests that unused columns are skipped, and that typed inputs are rescanned instead of spilled."""

import random
from collections.abc import Iterator
from pathlib import Path
from typing import override

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fastprep as fp
from fastprep import ops
from fastprep.engine import Budget
from fastprep.io.read.source import TableSource
from fastprep.runtime import column_copy
from fastprep.stats import Count
from fastprep.step import Context, Fit, State, Step

ROW_COUNT = 1200
SPILLING_BUDGET = Budget(
    partition_bytes=20_000, bucket_bytes=60_000, cache_bytes=0, result_bytes=1 << 24, threads=2
)
CACHING_BUDGET = Budget(
    partition_bytes=60_000,
    bucket_bytes=1 << 20,
    cache_bytes=1 << 26,
    result_bytes=1 << 26,
    threads=2,
)


def generate_table(row_count: int = ROW_COUNT) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    table = pl.DataFrame(
        {
            "key": rng.integers(0, row_count // 2, row_count),
            "price": rng.normal(10, 3, row_count).round(2),
            "town": rng.choice(["Ely", "Rye", "Wye"], row_count),
            "weight": rng.exponential(2, row_count).round(3),
            "note": [f"note {index}" for index in range(row_count)],
            "count": rng.integers(0, 9, row_count),
            "paid": rng.random(row_count) < 0.5,
            "day": pl.Series(rng.integers(19_000, 19_400, row_count)).cast(pl.Date),
        }
    )
    return table.with_columns(
        pl.when(pl.Series(rng.random(row_count) > 0.1)).then(name) for name in table.columns[1:]
    )


def generate_recipe(rng: random.Random) -> fp.Recipe:
    """Return random steps, with one among them that drops the columns that no later step needs."""
    candidates = [
        (fp.Impute("price", strategy="median"), ["price"]),
        (fp.Impute("weight", strategy="mean", by="town"), ["weight", "town"]),
        (fp.Impute("count", strategy="forward"), ["count"]),
        (fp.Derive("total", "price * weight"), ["price", "weight"]),
        (fp.Filter("weight > 0.5"), ["weight"]),
        (fp.Dedupe("key"), ["key"]),
        (fp.Dedupe(), []),
        (fp.Scale(fp.numeric()), ["price"]),
        (fp.CleanText("note", case="upper"), ["note"]),
        (fp.Shuffle(), []),
    ]
    chosen = rng.sample(candidates, rng.randint(0, 3))
    if rng.random() < 0.2:
        chosen.append((fp.OneHot("town"), ["town"]))
    index = rng.randint(0, min(len(chosen), 2))
    index -= index > 0 and isinstance(chosen[index - 1][0], fp.OneHot)
    required = {"paid"}.union(*(names for _, names in chosen[index:]))
    names = generate_table(2).columns
    dropped = [name for name in names if name not in required and rng.random() < 0.5]
    kept = [name for name in rng.sample(names, len(names)) if name not in dropped]
    steps: list[Step] = [step for step, _ in chosen]
    steps.insert(index, fp.Drop(dropped) if dropped and rng.random() < 0.5 else fp.Select(kept))
    return fp.Recipe(*steps, *([fp.Rename({"paid": "settled"})] if rng.random() < 0.3 else []))


def write_input(directory: Path, kind: str) -> object:
    table, path = generate_table(), directory / f"input.{kind}"
    match kind:
        case "parquet":
            table.write_parquet(path, row_group_size=170)
        case "arrow":
            table.write_ipc(path, record_batch_size=170)
        case "csv":
            table.write_csv(path)
        case "lazy":
            return table.lazy()
    return path


def run_recipe(
    recipe: fp.Recipe, data: object, directory: Path, budget: Budget, keep_rejects: bool
) -> tuple[list[pl.DataFrame], list[object]]:
    """Return the tables and the other results of fitting and of replaying `recipe`."""
    result = recipe.clean(data, directory / "fit.parquet", keep_rejects, memory=budget)
    replayed = result.fitted.clean(data, directory / "replay.parquet", keep_rejects, memory=budget)
    tables, values = [], [dict(result.fitted.reference)]
    for run in (result, replayed):
        tables += [run.data.collect(), *([run.rejects.lazy().collect()] if keep_rejects else [])]
        values += [run.report.rows_in, run.report.rows_out, run.report.rows_rejected]
        values += [(step.rows_dropped, step.cells_changed) for step in run.report.steps]
    return tables, values


@pytest.mark.parametrize("seed", range(32))
def test_pruning_rescanning_and_copying_change_no_result(seed, tmp_path, monkeypatch):
    rng = random.Random(seed)
    data = write_input(
        tmp_path, ["parquet", "arrow", "parquet", "csv", "parquet", "lazy"][seed % 6]
    )
    budget, keep_rejects = rng.choice([SPILLING_BUDGET, CACHING_BUDGET]), rng.random() < 0.3
    recipe = generate_recipe(rng)
    monkeypatch.setattr(column_copy, "MIN_ROWS_PER_GROUP", 1)
    tables, values = run_recipe(recipe, data, tmp_path / "actual", budget, keep_rejects)

    monkeypatch.setattr(TableSource, "allows_projection", False)
    monkeypatch.setattr("fastprep.io.read.source._can_rescan", lambda fragment: False)
    expected = run_recipe(recipe, data, tmp_path / "expected", budget, keep_rejects)
    for table, expected_table in zip(tables, expected[0], strict=True):
        assert_frame_equal(table, expected_table, rel_tol=1e-12, abs_tol=1e-12)
    assert values == expected[1]


@pytest.mark.parametrize("kind", ["parquet", "arrow"])
def test_typed_input_is_rescanned_instead_of_spilled(kind, tmp_path):
    recipe = fp.Recipe(fp.Impute("price", strategy="mean"))
    result = recipe.clean(write_input(tmp_path, kind), memory=SPILLING_BUDGET)
    expected = generate_table().with_columns(pl.col("price").fill_null(strategy="mean"))
    assert_frame_equal(result.data, expected)
    assert result.report.bytes_spilled == 0


def test_unused_column_is_not_decoded():
    def raise_error(values: pl.Series) -> pl.Series:
        raise AssertionError("The unused column was evaluated.")

    unused = pl.col("price").map_batches(raise_error, pl.Float64)
    data = pl.LazyFrame({"price": [1.0, None, 3.0]}).with_columns(unused=unused)
    result = fp.Recipe(fp.Impute("price"), fp.Drop("unused")).clean(data)
    assert result.data.collect()["price"].to_list() == [1, 2, 3]


@pytest.fixture
def late_text_path(tmp_path: Path) -> Path:
    """Return a file whose column `code` has only integers in the reader's sample."""
    codes = [str(index) if index != 150_001 else "none given" for index in range(300_000)]
    path = tmp_path / "late.csv"
    pl.DataFrame({"price": range(300_000), "code": codes}).write_csv(path)
    return path


def test_column_that_is_dropped_by_type_is_verified(late_text_path):
    recipe = fp.Recipe(fp.Derive("label", "'x'"), fp.Drop(fp.numeric()))
    with pytest.raises(fp.DataError, match="none given") as caught:
        recipe.clean(late_text_path)
    assert caught.value.code == "non_numeric_values"


def test_fit_does_not_freeze_the_unverified_type_of_an_unused_column(late_text_path):
    fitted = fp.Recipe(fp.Filter("price != 150001"), fp.Drop("code")).fit(late_text_path)
    assert fitted.clean(late_text_path, rejects=True).rejects["code"].to_list() == ["none given"]


def test_fit_does_not_need_unused_columns():
    table = generate_table()
    recipe = fp.Recipe(
        fp.Rename({"note": "text"}), fp.Impute("price"), fp.Select(["price", "town"])
    )
    fitted = fp.Fitted.from_json(recipe.fit(table).to_json())
    expected, narrow = fitted.transform(table), table.select("town", "price")
    assert_frame_equal(fitted.transform(narrow), expected)
    assert_frame_equal(fitted.clean(narrow).data, expected)
    assert_frame_equal(fitted.transform(table.with_columns(count=pl.lit("many"))), expected)
    assert fitted.transform({"price": 1.5, "town": "Ely"}) == {"price": 1.5, "town": "Ely"}
    assert list(fitted.reference["columns"]) == ["price", "town"]
    assert fitted.check(narrow)
    with pytest.raises(fp.DataError) as caught:
        fitted.transform(table.drop("town"))
    assert caught.value.code == "missing_columns"


def test_fit_does_not_need_a_column_that_is_only_sorted_and_dropped():
    table = generate_table()
    fitted = fp.Recipe(fp.SortRows("key"), fp.Drop("note")).fit(table)
    expected = table.drop("note").sort("key", maintain_order=True)
    assert_frame_equal(fitted.clean(table.drop("note")).data, expected)
    assert_frame_equal(fitted.clean(table).data, expected)


class CopyWeightIfAnyRows(Step):
    """Reads `weight` only if there are rows, so that its dry run does not."""

    @override
    def fit(self, context: Context) -> Fit:
        return {"row_count": (yield Count())}

    @override
    def apply(self, state: State, context: Context) -> Iterator[ops.Op]:
        yield ops.Set({"price": pl.col("weight" if state["row_count"] else "price")})


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_run_restarts_if_fitted_ops_read_a_skipped_column(kind, tmp_path):
    result = fp.Recipe(CopyWeightIfAnyRows(), fp.Select("price")).clean(write_input(tmp_path, kind))
    assert result.data["price"].to_list() == generate_table()["weight"].to_list()


def test_explain_lists_the_fate_of_each_column(tmp_path):
    recipe = fp.Recipe(fp.Impute("price"), fp.Select(["price", "town", "day"]))
    lines = recipe.explain(write_input(tmp_path, "parquet")).splitlines()
    assert lines[lines.index("Columns:") + 1 : lines.index("Steps:")] == [
        "  computed on: 'price'",
        "  passed through: 'town', 'day'",
        "  not read: 'key', 'weight', 'note', 'count', 'paid'",
    ]


def test_cast_converts_and_validates_all_columns_in_one_pass():
    table = pl.DataFrame({f"x{index}": ["1", "2"] for index in range(8)})
    recipe = fp.Recipe(fp.Cast(dict.fromkeys(table.columns, "int")), fp.Impute())
    pass_names = [run_pass.name for run_pass in recipe.clean(table).report.passes]
    assert pass_names.count("cast") == 1
    assert recipe.explain(table).count("computes and stores") == 1


def test_cast_reports_the_first_invalid_value_of_its_first_column():
    values = [str(index) for index in range(2000)]
    table = pl.DataFrame({"a": [*values, "late"], "b": ["early", *values]})
    recipe = fp.Recipe(fp.Cast({"a": "int", "b": "int"}), fp.Impute())
    with pytest.raises(fp.DataError, match=r"Row 2001.*'late'"):
        recipe.clean(table, memory=SPILLING_BUDGET)


def write_variant(table: pl.DataFrame, directory: Path, variant: str) -> Path:
    directory.mkdir()
    match variant:
        case "one large row group":
            table.write_parquet(directory / "part.parquet")
        case "small files":
            for index, part in enumerate(table.iter_slices(50)):
                part.write_parquet(directory / f"part-{index:02}.parquet")
        case "compressed batches":
            table.write_ipc(directory / "part.arrow", compression="zstd", record_batch_size=170)
        case "one large batch":
            table.write_ipc(directory / "part.arrow")
        case "stream":
            table.write_ipc_stream(directory / "part.arrow")
    return directory / "part*"


@pytest.mark.parametrize(
    "variant",
    ["one large row group", "small files", "compressed batches", "one large batch", "stream"],
)
def test_every_kind_of_split_honors_the_projection(variant, tmp_path):
    table = generate_table().with_columns(pl.col("town").cast(pl.Enum(["Wye", "Rye", "Ely"])))
    table = table.rename({"note": "^a.b$"})
    path, names = write_variant(table, tmp_path / "input", variant), ["^a.b$", "price", "town"]
    recipe = fp.Recipe(fp.Select(names), fp.Impute("price", strategy="mean"))
    result = recipe.clean(path, memory=SPILLING_BUDGET)
    expected = table[names].with_columns(pl.col("price").fill_null(strategy="mean"))
    assert_frame_equal(result.data, expected)
    assert result.fitted.reference["columns"] == recipe.fit(table).reference["columns"]

    no_column_read = fp.Recipe(fp.Derive("one", "1"), fp.Select("one"))
    assert no_column_read.clean(path, memory=SPILLING_BUDGET).data.shape == (ROW_COUNT, 1)
