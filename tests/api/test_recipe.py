import datetime as dt
import json
import pickle

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fastprep as fp
from fastprep.testing import assert_frames_close, create_partitioned_budget

RAW = pl.DataFrame(
    {
        "id": [1, 2, 2, 3, 4, 5, 6],
        "kg": [1.0, None, None, 2.0, 3.0, 4.0, 90.0],
        "label": [0, 1, 1, None, 0, 1, 0],
    }
)
RECIPE = fp.Recipe(fp.Dedupe(), fp.Impute(), fp.Outliers(), target="label", ids="id")
CLEAN = pl.DataFrame(
    {"id": [1, 2, 3, 4, 5], "kg": [1.0, 3.0, 2.0, 3.0, 4.0], "label": [0, 1, None, 0, 1]}
)


@pytest.fixture
def raw_csv(tmp_path):
    RAW.write_csv(tmp_path / "raw.csv")
    return tmp_path / "raw.csv"


def test_file_to_file(raw_csv, tmp_path):
    result = RECIPE.clean(
        raw_csv, tmp_path / "out.parquet", tmp_path / "bad.csv", report=tmp_path / "r.json"
    )
    assert_frames_close(pl.read_parquet(tmp_path / "out.parquet"), CLEAN)
    assert_frames_close(result.data.collect(), CLEAN)
    assert pl.read_csv(tmp_path / "bad.csv").rows() == [
        (2, None, 1, 3, "dedupe", "duplicate of row 2"),
        (6, 90.0, 0, 7, "outliers", "kg = 90.0 is above 6.0"),
    ]
    report = json.loads((tmp_path / "r.json").read_text())
    counts = [
        report[key]
        for key in ("rows_in", "rows_out", "rows_rejected", "rows_added", "source_reads")
    ]
    assert counts == [7, 5, 2, 0, 1]
    assert report["steps"][1]["learned"] == {"fill": {"kg": 3.0}}
    assert [(step["rows_dropped"], step["cells_changed"]) for step in report["steps"]] == [
        (1, 0),
        (0, 1),
        (1, 0),
    ]


def test_rejects_of_several_files_name_the_file(tmp_path):
    RAW[:2].write_csv(tmp_path / "part2.csv")
    RAW[2:].write_csv(tmp_path / "part10.csv")
    rejects = RECIPE.clean(tmp_path / "part*.csv", rejects=True).rejects
    assert rejects["_row"].to_list() == [1, 5]
    assert rejects["_file"].str.ends_with("part10.csv").all()
    assert rejects["_reason"][0] == f"duplicate of row 2 of {tmp_path / 'part2.csv'}"


def test_a_file_of_rejects_can_be_cleaned_again():
    first = RECIPE.clean(RAW, rejects=True).rejects
    second = fp.Recipe(fp.DropMissing("kg")).clean(first, rejects=True).rejects
    assert second.columns == first.columns
    assert second["_row"].to_list() == [1]


def test_pandas_keeps_its_index_labels_and_types():
    frame = pd.DataFrame(
        {
            7: pd.array([2**53 + 1, 2**53 + 1, None], "Int64"),
            "size": pd.Categorical(["s", "s", "m"], ["s", "m", "l"], ordered=True),
            "name": ["a", "a", None],
        },
        index=pd.Index(["x", "y", "z"], name="key"),
    )
    pd.testing.assert_frame_equal(fp.Recipe(fp.Dedupe()).clean(frame).data, frame.drop("y"))


def test_arrow_input_returns_arrow_with_the_same_types():
    table = pa.table({"name": ["a", "a", None], "n": pa.array([1, 1, 2], pa.int8())})
    assert fp.Recipe(fp.Dedupe()).clean(table).data.equals(table.take([0, 2]))


def test_transform_skips_filters_and_needs_no_target():
    fitted = RECIPE.fit(RAW)
    assert fitted.transform(RAW.drop("label"))["kg"].to_list() == [1, 3, 3, 2, 3, 4, 90]
    assert fitted.transform({"id": 9, "kg": None}) == {"id": 9, "kg": 3.0}
    assert pickle.loads(pickle.dumps(fitted)).transform({"kg": 1, "id": 9}) == {"id": 9, "kg": 1.0}


def test_columns_derived_from_an_absent_target_are_omitted():
    fitted = fp.Recipe(fp.Impute("label", indicator=True), target="label").fit(RAW)
    assert fitted.transform(RAW.drop("label")).columns == ["id", "kg"]


def test_an_absent_column_is_an_error_if_the_recipe_uses_it_before_dropping_it():
    fitted = fp.Recipe(fp.Derive("twice", "note * 2"), fp.Drop("note")).fit(
        RAW.with_columns(note=1)
    )
    with pytest.raises(fp.DataError, match="note"):
        fitted.transform(RAW)


def test_columns_come_in_the_fitted_order_and_extras_pass_through():
    with pytest.warns(fp.FastprepNotice, match="note"):
        actual = RECIPE.fit(RAW).transform(
            RAW.select(note=pl.lit("x"), label="label", kg="kg", id="id")
        )
    assert actual.columns == ["id", "kg", "label", "note"]


def test_lazy_result_validates_schema_at_call_and_values_at_collect(raw_csv, tmp_path):
    fitted = RECIPE.fit(raw_csv)
    with pytest.raises(fp.FastprepError, match="kg"):
        fitted.transform(RAW.drop("kg").lazy())
    (tmp_path / "new.csv").write_text("id,kg\n1,8\n2,large\n")
    lazy = fitted.transform(tmp_path / "new.csv")
    with pytest.raises(fp.DataError, match=r"row 2.*large"):
        lazy.collect()


def test_lazy_result_supports_pushdown(raw_csv):
    lazy = RECIPE.fit(raw_csv).transform(raw_csv, memory=create_partitioned_budget(RAW, 4))
    assert lazy.filter(pl.col("kg") > 2).head(3).select("id").collect()["id"].to_list() == [2, 2, 4]
    assert lazy.head(3).filter(pl.col("kg") > 2).collect().height == 2
    assert lazy.select(pl.len()).collect().item() == 7


def test_bad_values_are_rejected_by_clean_and_raise_in_transform(raw_csv, tmp_path):
    fitted = RECIPE.fit(raw_csv, bad_values="reject")
    (tmp_path / "new.csv").write_text("id,kg,label\n1,2,0\n\n2,large,1\n")
    rejects = fitted.clean(tmp_path / "new.csv", rejects=True).rejects
    assert rejects.select("_row", "_line", "_step", "_raw").rows() == [(2, 4, "read", "2,large,1")]
    with pytest.raises(fp.DataError, match="large"):
        fitted.transform(tmp_path / "new.csv").collect()


def test_late_value_widens_a_column_with_one_more_read(tmp_path):
    (tmp_path / "late.csv").write_text("n\n" + "1\n2\n" * 200_000 + "2.5\n")
    result = fp.Recipe(fp.Dedupe()).clean(tmp_path / "late.csv", tmp_path / "out.csv")
    assert result.data.collect()["n"].to_list() == [1, 2, 2.5]
    assert result.report.source_reads <= 2


@pytest.mark.parametrize("limit", [0, "10%", 0.1])
def test_too_many_rejects_writes_diagnostics_and_no_output(raw_csv, tmp_path, limit):
    paths = {name: tmp_path / f"{name}.csv" for name in ("output", "rejects")}
    with pytest.raises(fp.TooManyRejects, match="1 of 7"):
        RECIPE.clean(raw_csv, **paths, report=tmp_path / "r.json", max_rejected=limit)
    assert {path.name for path in tmp_path.iterdir()} == {"raw.csv", "rejects.csv", "r.json"}
    assert RECIPE.clean(raw_csv, max_rejected=1).report.rows_rejected == 2


def test_names_that_look_like_patterns_are_literal():
    data = pl.DataFrame({"*": [1.0, None, 1.0, 3.0], "^a$": [None, 2, None, 2], "a": [5, 6, 5, 7]})
    recipe = fp.Recipe(fp.Dedupe(), fp.Impute(["*", "^a$"]), fp.Outliers("*"))
    result = recipe.clean(data, rejects=True, memory=create_partitioned_budget(data, 2, spill=True))
    assert result.data.rows() == [(1.0, 2, 5), (2.0, 2, 6), (3.0, 2, 7)]
    assert result.rejects.row(0)[:3] == (1.0, None, 5)


def test_smote_takes_a_name_that_looks_like_a_pattern():
    data = pl.DataFrame({"a": [n / 2 for n in range(30)], "y": [0, 0, 1] * 10})
    recipe = fp.Recipe(fp.Resample("smote"), target="y")
    assert recipe.clean(data.rename({"a": "^a$"})).data.rows() == recipe.clean(data).data.rows()


def test_selectors_combine_and_exclude_the_target_and_ids():
    data = pl.DataFrame(
        {"id": [1], "x1": [1], "x2": [1.0], "t": ["a"], "d": [dt.date(2020, 1, 1)], "y": [1]}
    )
    for selector, expected in [
        (fp.numeric(), ("x1", "x2")),
        (fp.numeric(exclude="X1") | "t", ("x2", "t")),
        (fp.matching("^x") & fp.integer(), ("x1",)),
        (~fp.numeric() - fp.text(), ("d",)),
        (["y", "ID"], ("y", "id")),
    ]:
        recipe = fp.Recipe(fp.DropMissing(selector), target="y", ids="id")
        assert fp.Recipe.from_yaml(recipe.to_yaml()).fit(data).learned[0].columns == expected


def test_yaml_keeps_no_as_text():
    recipe = fp.Recipe.from_yaml("steps:\n- impute: {columns: [2019], value: NO}\n- dedupe")
    assert recipe == fp.Recipe(fp.Impute("2019", value="NO"), fp.Dedupe())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("steps: [{dedup: {}}]", "Did you mean 'dedupe'"),
        ("steps: [{impute: {stratgy: mean}}]", "Did you mean 'strategy'"),
        ("steps: [{impute: {strategy: medain}}]", "Did you mean 'median'"),
        ("steps: [{impute: {columns: [kgs]}}]", r"Step 1 \(impute\).*Did you mean 'kg'"),
        ("steps: [{impute: {columns: {knd: numeric}}}]", "knd"),
        ("step: []", "Did you mean 'steps'"),
        ("target: lable", "Did you mean 'label'"),
        ("read: {seperator: ';'}", "Did you mean 'separator'"),
        ("steps:\n- dedupe: {\n", "line 3"),
        ("steps: !!python/object/apply:print [1]", "not valid YAML"),
        ("- dedupe", "mapping"),
    ],
)
def test_invalid_recipe_raises_before_any_pass(text, message):
    passes = []
    with pytest.raises(fp.UsageError, match=message):
        fp.Recipe.from_yaml(text).clean(RAW, progress=passes.append)
    assert not passes


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-40], "damaged"),
        (lambda text: text.replace('"bounds"', '"x"'), "damaged"),
        (lambda text: text.replace('"kg": 3.0', '"kg": "three"'), "damaged"),
        (lambda text: "[]", "damaged"),
        (lambda text: text.replace('["id", ', '["key", '), "how to read 'key'"),
        (lambda text: text.replace('"format_version": 2', '"format_version": 99'), "Upgrade"),
    ],
)
def test_a_damaged_fitted_file_is_refused(damage, message):
    with pytest.raises(fp.UsageError, match=message):
        fp.Fitted.from_json(damage(RECIPE.fit(RAW).to_json()))


def test_a_category_fits_where_text_was_fitted():
    fitted = fp.Recipe().fit(pl.DataFrame({"a": ["x"]}))
    assert fitted.transform(pl.DataFrame({"a": ["y"]}, {"a": pl.Categorical}))["a"].to_list() == [
        "y"
    ]


def test_an_input_that_changes_after_it_was_read_fails_the_run(raw_csv, tmp_path):
    def change(state):
        if state.name == "write":
            raw_csv.write_text("id,kg,label\n")

    with pytest.raises(fp.DataError, match="changed"):
        RECIPE.clean(raw_csv, tmp_path / "out.csv", progress=change)
    assert not (tmp_path / "out.csv").exists()


@pytest.mark.parametrize(
    "first",
    [fp.Outliers(), fp.DropMissing(), fp.Dedupe(), fp.Filter("b > 1"), fp.Impute("k", by="B")],
    ids=repr,
)
def test_a_later_cast_changes_nothing_for_earlier_steps(tmp_path, first):
    (tmp_path / "in.csv").write_text("b,k\n1,1\n1.0,\n1.00,1\n2,2\n3,2\n4,2\nNA,2\n900,2\n")
    recipe = fp.Recipe(first, fp.Cast({"b": "float"}))
    assert_frames_close(
        recipe.clean(tmp_path / "in.csv").data, recipe.clean(fp.read(tmp_path / "in.csv")).data
    )


def test_a_column_that_is_empty_at_first_can_be_computed_with(tmp_path):
    (tmp_path / "in.csv").write_text("a,b\n" + ",1\n" * 100_000 + "2.5,1\n")
    assert fp.Recipe(fp.Filter("a > 2")).clean(tmp_path / "in.csv").data.rows() == [(2.5, 1)]


@pytest.mark.parametrize(
    "step", [fp.Weights(), fp.Sample(6, by="y"), fp.Resample("under")], ids=repr
)
def test_rows_dropped_earlier_belong_to_no_class(step):
    data = pl.DataFrame({"a": range(12), "y": [*"aaaabbbccc", None, None]})
    actual = fp.Recipe(fp.DropMissing("y"), step, target="y").clean(data).data
    assert_frames_close(actual, fp.Recipe(step, target="y").clean(data.drop_nulls()).data)


def test_result_without_a_fitted_recipe_has_the_same_rows_and_saved_file(tmp_path):
    recipe, data = fp.Recipe(fp.Impute(strategy="mean")), pl.DataFrame({"x": [1.0, None, 5.0]})
    result = recipe.clean(data, keep_fitted=False)
    assert result.data["x"].to_list() == [1, 3, 5]
    with pytest.raises(fp.UsageError) as raised:
        _ = result.fitted
    assert raised.value.code == "fitted_not_kept"
    recipe.clean(data, keep_fitted=False, save_fitted=tmp_path / "fitted.json")
    assert (tmp_path / "fitted.json").read_text() == recipe.fit(data).to_json()
