"""A type checker infers the frame types of the public API and rejects invalid keywords."""

import inspect
import os
import re
import subprocess
import sys
from dataclasses import fields
from pathlib import Path
from typing import Literal, get_args, get_origin

import pytest

import fastprep as fp
from fastprep.api import keywords
from fastprep.api.split import SplitKeywords
from fastprep.core.read_keywords import ReadKeywords
from fastprep.io.read import ReadOptions
from fastprep.runtime.keywords import DatabaseKeywords, Keywords, RunKeywords
from fastprep.runtime.options import RunOptions
from fastprep.steps import get_built_in_steps

SCRIPT = """\
from typing import Any, assert_type

import polars as pl

import fastprep as fp

frame = pl.DataFrame({"x": [1]})
recipe = fp.Recipe()
fitted = recipe.fit("raw.csv", separator=";", bad_values="reject", memory="1GB", threads=2)
assert_type(fitted.recipe.fit(frame), fp.Fitted)
assert_type(recipe.clean(frame, rejects=True).data, pl.DataFrame)
assert_type(recipe.clean(frame.lazy()).data, pl.LazyFrame)
assert_type(recipe.clean(["a.csv", "b.csv"], max_rejected="2%").data, pl.DataFrame)
assert_type(fitted.clean(frame, "out.parquet").data, pl.LazyFrame)
assert_type(fitted.transform(frame), pl.DataFrame)
assert_type(fitted.transform("raw.csv"), pl.LazyFrame)
assert_type(fitted.transform({"x": 1}), dict[str, Any])
assert_type(fp.split(frame, seed=1)[0], pl.DataFrame)
fp.read("raw.csv", seperator=";")  # error
recipe.clean("raw.csv", seperator=";")  # error
fitted.transform(frame, bad_values="rejct")  # error
fitted.clean(frame, save_fitted="fitted.json")  # error
recipe.fit(frame, threads="2")  # error
fitted.transform("raw.csv").height  # error
recipe.transform(frame)  # error
fp.Dedup()  # error
"""
# These modules do not affect the signatures, and following them takes minutes.
INTERNAL_PACKAGES = "analysis benchmark engine io.read io.write parsing report stats step steps"
LIBRARIES = "numpy pandas pyarrow pydantic pydantic_core altair sqlalchemy boto3 scipy"


def test_mypy_reports_exactly_the_marked_errors(tmp_path):
    skipped = [*LIBRARIES.split(), *(f"fastprep.{name}" for name in INTERNAL_PACKAGES.split())]
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "mypy.ini").write_text(
        "[mypy]\nfollow_imports = silent\nignore_missing_imports = true\ncache_dir = /dev/null\n"
        f"[mypy-{','.join(f'{name}.*' for name in skipped)}]\n"
        "follow_imports = skip\nfollow_imports_for_stubs = true\n"
    )
    process = subprocess.run(
        [sys.executable, "-m", "mypy", "script.py"],
        cwd=tmp_path,
        env=os.environ | {"MYPYPATH": str(Path(fp.__file__).parents[1]), "PYTHONPATH": ""},
        capture_output=True,
        text=True,
        check=False,
    )
    actual = set(map(int, re.findall(r"(?m)^script\.py:(\d+): error", process.stdout)))
    expected = {number for number, line in enumerate(SCRIPT.splitlines(), 1) if "# error" in line}
    assert actual == expected, process.stdout + process.stderr


def find_literals(annotation):
    if get_origin(annotation) is Literal:
        return set(get_args(annotation))
    return set().union(*map(find_literals, get_args(annotation)))


def test_keywords_match_the_option_models():
    assert ReadKeywords.__annotations__.keys() == ReadOptions.model_fields.keys()
    run_keywords = RunKeywords.__annotations__ | DatabaseKeywords.__annotations__
    assert run_keywords.keys() == {option.name for option in fields(RunOptions)}
    for name, annotation in ReadKeywords.__annotations__.items():
        if name != "widths":  # Its keyword takes any string, such as "4,10,6".
            model_annotation = ReadOptions.model_fields[name].annotation
            assert find_literals(annotation) == find_literals(model_annotation), name


@pytest.mark.parametrize(
    ("function", "overload_keywords"),
    [
        (fp.Recipe.clean, keywords.TrainKeywords),
        (fp.Fitted.clean, keywords.CleanKeywords),
        (fp.Fitted.transform, keywords.OutputKeywords),
        (fp.Fitted.inverse_transform, keywords.ModeKeywords),
        (fp.split, SplitKeywords),
    ],
)
def test_overloads_accept_the_keywords_of_their_implementation(function, overload_keywords):
    parameters = inspect.signature(function).parameters.values()
    expected = {item.name for item in parameters if item.kind is item.KEYWORD_ONLY}
    assert overload_keywords.__annotations__.keys() - Keywords.__annotations__.keys() == expected


def test_every_built_in_step_is_exported():
    for step_class in get_built_in_steps():
        assert step_class.__name__ in fp.__all__
        assert getattr(fp, step_class.__name__) is step_class
