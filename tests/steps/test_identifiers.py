"""Selections by type skip identifiers and codes, and `Outliers` also skips two-valued columns."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fastprep as fp
from fastprep.step import may_read
from fastprep.testing import assert_frames_close, create_partitioned_budget

ROW_COUNT = 60
RNG = np.random.default_rng(0)
MEASURES = pl.DataFrame(
    {
        "amount": RNG.choice(9 * 10**8, ROW_COUNT, replace=False) + 10**8,
        "kg": [*RNG.normal(70, 5, ROW_COUNT - 1), 900.0],
        "label": [0, 0, 1] * 20,
    }
)
IDENTIFIERS = pl.DataFrame(
    {
        "order_id": [None, *range(1, ROW_COUNT - 1), 10**9],
        "Zip Code": [10001, None, *[94000 + n for n in range(ROW_COUNT - 2)]],
        "phone": [4155550100 + 7 * n for n in range(ROW_COUNT - 2)] + [None, 12],
    }
)
TABLE = IDENTIFIERS.hstack(MEASURES)
STEPS = [
    fp.Outliers(method="zscore"),
    fp.Outliers(action="clip"),
    fp.Outliers(method="knn"),
    fp.Scale(),
    fp.Scale(fp.numeric(exclude="kg")),
    fp.Power(),
    fp.Bin(labels=True),
    fp.PCA(k=2),
    fp.Cluster(k=2, starts=1),
    fp.Interact(),
    fp.Lag(),
    fp.Math(method="log"),
    fp.SelectFeatures(k=1),
    fp.Prune(method="correlated", threshold=0.01),
    fp.Resample(),
    fp.Impute(),
    fp.Impute(value=0),
    *(fp.Impute(strategy=name) for name in ("mean", "mode", "forward", "linear", "knn")),
]


def get_skip_notices(result):
    notices = (notice for step in result.fitted.learned for notice in step.notices)
    return [notice for notice in notices if getattr(notice, "code", "") == "columns_skipped"]


def get_selected_columns(step, data, **options):
    return fp.Recipe(step).fit(data, **options).learned[0].columns


@pytest.mark.parametrize("step", STEPS, ids=repr)
def test_default_selection_equals_selection_without_identifiers(step):
    recipe = fp.Recipe(step, target="label")
    result, expected = recipe.clean(TABLE), recipe.clean(MEASURES).data
    assert_frames_close(result.data.drop(IDENTIFIERS.columns), expected)
    actual_identifiers = result.data.select(IDENTIFIERS.columns)
    assert actual_identifiers.schema == IDENTIFIERS.schema
    assert set(actual_identifiers.rows()) <= set(IDENTIFIERS.rows())
    [notice] = get_skip_notices(result)
    assert "'order_id', 'Zip Code', 'phone'" in notice.fields["columns"]

    pandas_table = pd.DataFrame(TABLE.to_dict(as_series=False))
    assert pandas_table["order_id"].dtype == np.float64
    pandas_result = recipe.clean(pandas_table)
    assert pandas_result.fitted.learned[0].columns == result.fitted.learned[0].columns
    assert get_skip_notices(pandas_result) == [notice]


@pytest.mark.parametrize(
    ("name", "values", "is_skipped"),
    [
        *(
            (name, [101, 205, 333], True)
            for name in (
                *("id", "UserID", "customerid", "ID_CLIENTE", "order key", "postcode", "zip5"),
                *("billing_zip", "ICD_code", "InvoiceNo", "account_number", "Order #", "SSN"),
            )
        ),
        *(
            (name, [101, 205, 333], False)
            for name in (
                *("paid", "grid", "lines_of_code", "orders_per_zip", "phone_calls", "id_count"),
                *("phone", "mobile", "copy_number", "number_of_orders", "turkey", "unzip"),
            )
        ),
        ("mobile", [7700900123, 7700900456, 0], True),
        ("tel_2", [7700900123, 7700900456, 7700900457], True),
        ("amount", [123456789, 987654321, 555555555], False),
        ("x", list(range(100)), False),
        ("zip_code", [0.25, 0.5, 0.75], False),
        ("area_code_5", [0, 1, 0], False),
    ],
)
def test_identifier_detection_uses_name_and_values(name, values, is_skipped):
    for dtype in (None, pl.Float64):
        data = pl.Series(name, [*values, None], dtype).to_frame()
        assert get_selected_columns(fp.Scale(), data) == (() if is_skipped else (name,))


def test_text_codes_are_not_imputed():
    data = pl.DataFrame(
        {
            "postcode": ["CB7 4DL", "CB7 4DL", None],
            "fax": ["555-0100", "555-0100", None],
            "phone": ["yes", "yes", None],
        }
    )
    assert fp.Recipe(fp.Impute()).clean(data).data.row(2) == (None, None, "yes")


def test_alphanumeric_postcode_is_not_reported_as_invalid_number():
    data = pl.DataFrame({"zip": [*map(str, range(10000, 12000)), "K1A 0B1"], "x": range(2001)})
    assert get_selected_columns(fp.Scale(), data) == ("x",)


@pytest.mark.parametrize(
    "columns", ["order_id", fp.matching("_id$"), fp.boolean() | "order_id"], ids=repr
)
def test_named_identifier_is_selected(columns):
    result = fp.Recipe(fp.Impute(columns)).clean(TABLE)
    assert result.data["order_id"][0] == 30
    assert get_skip_notices(result) == []


def test_column_with_one_fraction_in_last_row_is_not_an_identifier(tmp_path):
    data = pl.DataFrame({"color_code": [*map(float, range(4999)), 0.5], "user_id": range(5000)})
    data.write_csv(path := tmp_path / "input.csv")
    for source, options in (
        (data, {"memory": create_partitioned_budget(data, 7, spill=True)}),
        (path, {}),
    ):
        assert get_selected_columns(fp.Scale(), source, **options) == ("color_code",)


def test_selection_is_frozen_in_fitted_file():
    train = pl.DataFrame({"user_id": [1.0, 2.0], "color_code": [0.5, 1.5]})
    fitted = fp.Fitted.from_json(fp.Recipe(fp.Scale()).fit(train).to_json())
    new = pl.DataFrame({"user_id": [0.5], "color_code": [3.0]})
    assert fitted.transform(new).rows() == [(0.5, 4.0)]


def test_later_steps_plan_correctly_whether_or_not_column_is_skipped():
    data = pl.DataFrame({"key": [1.0, 2.0, 4.0], "x": [1.0, 5.0, 2.0]})
    assert fp.Recipe(fp.PCA(), fp.Drop("key")).clean(data).data.columns == ["pc_1"]
    assert fp.Recipe(fp.PCA(k=2), fp.Drop("pc_2")).clean(data / 8).data.columns == ["pc_1"]
    with pytest.raises(fp.UsageError, match="'key'") as raised:
        fp.Recipe(fp.PCA(k=2)).clean(data)
    assert raised.value.code == "too_few_columns"


@pytest.mark.parametrize("method", ["zscore", "quantile", "knn"])
@pytest.mark.parametrize("action", ["drop", "flag"])
def test_outliers_skips_two_valued_columns(method, action):
    measures = pl.DataFrame({"x": np.linspace(0, 1, 1000)})
    data = measures.with_columns(is_fraud=pl.Series([0] * 996 + [None, 1, 1, 1]))
    recipe = fp.Recipe(fp.Outliers(method=method, action=action))
    result = recipe.clean(data, memory=create_partitioned_budget(data, 4))
    assert_frame_equal(result.data.drop("is_fraud"), recipe.clean(measures).data)
    assert "'is_fraud'" in get_skip_notices(result)[0].fields["columns"]


def test_outliers_checks_named_or_three_valued_columns():
    data = pl.DataFrame({"flag": [0] * 998 + [1, 1], "level": [2] + [0] * 998 + [1]})
    assert fp.Recipe(fp.Outliers("flag", method="zscore")).clean(data).data.height == 998
    assert get_selected_columns(fp.Outliers(), data, memory=create_partitioned_budget(data, 4)) == (
        "level",
    )


def test_identifiers_and_flags_share_one_notice():
    [notice] = get_skip_notices(fp.Recipe(fp.Outliers()).clean(TABLE))
    assert all(repr(name) in notice for name in (*IDENTIFIERS.columns, "label"))


def test_profile_agrees_with_steps():
    suggestion = fp.suggest(TABLE)
    assert suggestion.ids == tuple(IDENTIFIERS.columns)
    assert suggestion.profile["amount"].role == "number"


@pytest.mark.parametrize(
    ("step", "name", "expected"),
    [
        (fp.Scale("kg"), "KG", True),
        (fp.Scale("kg"), "columns", False),
        (fp.Scale(), "x", True),
        (fp.Impute("kg", by='it\'s "a"\tb'), 'it\'s "a"\tb', True),
        (fp.Impute(["a", "b"], strategy="knn", using=fp.numeric()), "x", True),
        (fp.Impute("a", strategy="knn"), "x", True),
        (fp.Rule("a", action="null", condition='"b ""c""" > 1'), 'b "c"', True),
        (fp.Rule("a", action="null", condition=pl.col("b") > 1), "b", True),
        (fp.Rule("a", action="null", condition=pl.col("b") > 1), "col", False),
    ],
)
def test_may_read_inspects_option_values(step, name, expected):
    assert may_read(step, name) is expected


@pytest.mark.parametrize(
    ("dtype", "base", "difference"),
    [
        (pl.Float32, 0.1, 1),
        (pl.UInt64, 2**64 - 9, 2**63),
        (pl.Int128, 2**100, 2**60),
        (pl.Decimal(38, 2), 10**20, 2**60),
    ],
    ids=str,
)
def test_two_values_are_counted_exactly_in_each_type(dtype, base, difference):
    values = [base] * 600 + [None, base - difference]
    data = pl.DataFrame(
        {"two": [*values, base], "three": [*values, base - difference - 1]},
        strict=False,
        schema=dict.fromkeys(["two", "three"], dtype),
    )
    assert get_selected_columns(fp.Outliers(), data) == ("three",)
