"""Tests of the text and JSON forms of a run's report."""

import json

import polars as pl

import fastprep as fp
from fastprep.core.state_format import StateFormat
from fastprep.messages import Message, Option
from fastprep.report import Report, StepReport
from fastprep.report.formatting import strip_directories


def test_state_format_controls_the_summary_but_not_the_json():
    pairs = pl.DataFrame({"score": [0.9]})
    state = {"limits": {"kg": {"from": 1.0, "to": 5.0}}, "renames": {"A": "a"}, "betas": [1, 2]}
    assert StepReport("custom", learned=state).describe_state() == [
        "kg: from 1, to 5",
        "A: renames 'a'",
        "betas: [1, 2]",
    ]
    state_format = StateFormat(("betas",), {"renames": "becomes {!r}"}, ("from", "to"), ("pairs",))
    step = StepReport("custom", learned=state | {"pairs": pairs}, state_format=state_format)
    assert step.describe_state() == ["kg: limits 1 to 5", "A: becomes 'a'"]
    assert list(step.get_state_tables()) == ["pairs"]
    assert step.to_dict()["learned"] == state | {"pairs": [{"score": 0.9}]}


def test_built_in_steps_describe_their_own_state():
    table = pl.DataFrame({"Body Mass": ["1", "2", "3", "4", "5"], "cm": [5.0, 3, 4, 1, 2]})
    recipe = fp.Recipe(fp.TidyNames(), fp.Cast({"body_mass": "float"}), fp.Outliers("cm"))
    names, cast, outliers = recipe.clean(table).report.steps
    [pca] = fp.Recipe(fp.PCA()).clean(table.cast(pl.Float64)).report.steps
    assert names.describe_state() == ["Body Mass: becomes 'body_mass'"]
    assert cast.describe_state() == ["body_mass: float (Float64)"]
    assert outliers.describe_state() == ["cm: bounds -1 to 7"]
    assert [line.partition(":")[0] for line in pca.describe_state()] == ["explained"]


def test_json_has_notice_strings_and_parallel_details():
    column = "kg"
    report = Report(0, 0, 0, 0, 1, 0, [Message(t"{column} is empty.", code="empty")], [], [])
    data = json.loads(report.to_json())
    assert data["notices"] == ["kg is empty."]
    assert data["notice_details"] == [
        {"code": "empty", "message": "kg is empty.", "fields": {"column": "kg"}}
    ]
    assert "kg" not in report.without_samples().to_json()


def test_stripping_directories_keeps_the_code_and_options():
    path = "/data/raw.csv"
    notice = Message(t"{path}: set {Option('footer', 0)}.", code="footer_skipped")
    [stripped] = strip_directories([notice], [path])
    assert stripped.render(lambda option: option.name) == "raw.csv: set footer."
    assert stripped.code == "footer_skipped"
    assert "/data" not in str(stripped.fields)
