"""Rejects are listed once, and cleaning them again repeats no row and invents no value."""

import polars as pl
import pytest

import fastprep as fp

ORDERS = pl.DataFrame({"order": [1, 2, -3], "item": [[5, -6, 7], [8], [9]]})
EXPLODE = fp.Recipe(fp.Rule("order", min=0), fp.Explode("item"), fp.Rule("item", min=0))


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
def test_reject_of_an_exploded_item_does_not_repeat_its_siblings(suffix, tmp_path):
    path = tmp_path / f"rejects.{suffix}"
    result = EXPLODE.clean(ORDERS, rejects=path)
    with pytest.raises(fp.DataError) as caught:
        result.fitted.clean(path)
    assert caught.value.code == "partial_reject"

    rejects = fp.read(path)
    assert rejects.select("order", "_is_partial").rows() == [(1, True), (-3, False)]
    corrected = rejects.with_columns(
        pl.col("order").abs(), item=pl.Series([[6], [9]]), _is_partial=False
    )
    assert result.fitted.clean(corrected).data.rows() == [(1, 6), (3, 9)]


def test_reject_of_an_unpivoted_value_is_replayed_only_by_an_upsert(tmp_path):
    wide = pl.DataFrame({"shop": ["a"], "jan": [1], "feb": [-2]})
    recipe = fp.Recipe(fp.Unpivot(["jan", "feb"]), fp.Rule("value", min=0))
    recipe.clean(wide, rejects=tmp_path / "rejects.csv")
    with pytest.raises(fp.DataError) as caught:
        recipe.clean(tmp_path / "rejects.csv")
    assert caught.value.code == "partial_reject"

    database = f"sqlite:///{tmp_path}/shop.db"
    options = {"output_table": "sales", "mode": "upsert", "key": ["shop", "variable"]}
    rejects = recipe.clean(wide, database, rejects=tmp_path / "rejects", **options).rejects
    recipe.clean(rejects.collect().with_columns(feb=2), database, **options)
    assert sorted(fp.read(database, table="sales").rows()) == [("a", "feb", 2), ("a", "jan", 1)]


def test_redacted_value_is_not_masked_as_data(tmp_path):
    people = pl.DataFrame({"email": ["a@example.com", "b@example.com"], "age": [-1, 30]})
    recipe = fp.Recipe(fp.Mask("email"), fp.Rule("age", min=0))
    recipe.clean(people, rejects=tmp_path / "rejects.csv", mask_key="k" * 32)
    with pytest.raises(fp.DataError) as caught:
        recipe.clean(tmp_path / "rejects.csv", mask_key="k" * 32)
    assert caught.value.code == "redacted_reject"


def test_rejects_of_a_failed_load_are_listed_once_after_more_files_arrive(tmp_path):
    (landing := tmp_path / "landing").mkdir()
    recipe = fp.Recipe(fp.Rule("amount", min=0))

    def load_file(number, **options):
        (landing / f"{number}.csv").write_text(f"id,amount\n{number},-1\n{number + 10},1\n")
        recipe.clean(
            landing,
            f"sqlite:///{tmp_path}/shop.db",
            output_table="orders",
            mode="append",
            rejects=tmp_path / "rejects",
            **options,
        )

    load_file(1)
    with pytest.raises(fp.TooManyRejects):
        load_file(2, max_rejected=0)
    load_file(3)
    assert sorted(fp.read(tmp_path / "rejects")["id"]) == [1, 2, 3]


def test_invalid_reference_value_suggests_no_read_option(tmp_path):
    (path := tmp_path / "prices.csv").write_text("item,price\npen,2\n")
    data = pl.DataFrame({"item": ["pen"]})
    fitted = fp.Recipe(fp.Lookup("prices", "item")).fit(data, references={"prices": path})
    path.write_text("item,price\npen,free\n")
    with pytest.raises(fp.DataError, match=r"'prices'.*'free'.*Correct the reference") as caught:
        fitted.clean(data, references={"prices": path})
    assert caught.value.code == "invalid_value"
    assert "`" not in str(caught.value)


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "xlsx", "parquet"])
def test_replay_without_a_fit_keeps_the_valid_values(suffix, tmp_path):
    source, rejects = tmp_path / "input.csv", tmp_path / f"rejects.{suffix}"
    source.write_text("count;release;price\n-1;1.10;1.234,5\n1;next;2,5\n")
    fp.Recipe(fp.Rule("count", min=0)).clean(source, rejects=rejects)
    assert fp.Recipe().clean(rejects).data.rows() == [(-1, "1.10", 1234.5)]


@pytest.mark.parametrize(
    ("order_by", "expected"), [((), [("repeated_key", 2)]), ("amount", [])], ids=["none", "set"]
)
def test_upsert_reports_the_rows_that_a_repeated_key_discards(order_by, expected, tmp_path):
    report = (
        fp.Recipe()
        .clean(
            pl.DataFrame({"id": [1, 1, 2, 1], "amount": [1, 2, 3, 4]}),
            f"sqlite:///{tmp_path}/shop.db",
            output_table="orders",
            mode="upsert",
            key="id",
            order_by=order_by,
        )
        .report
    )
    assert [(notice.code, notice.fields["row_count"]) for notice in report.notices] == expected


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_incremental_load_keeps_the_rejects_of_nested_input(suffix, tmp_path):
    fp.Recipe().clean(ORDERS, source := tmp_path / f"orders.{suffix}")
    options = {"output_table": "items", "mode": "append", "rejects": tmp_path / "rejects"}
    EXPLODE.clean(source, f"sqlite:///{tmp_path}/shop.db", **options)
    (path,) = (tmp_path / "rejects").iterdir()
    assert path.suffix == f".{suffix}"
    assert fp.read(path).select("order", "item").rows() == [(1, [5, -6, 7]), (-3, [9])]
