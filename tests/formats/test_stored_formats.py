"""Files of every format version load and give the same results. Never edit the `v*/` files."""

from pathlib import Path

import polars as pl
import pytest

import fastprep as fp
from fastprep.benchmark.baseline import Baseline
from fastprep.serialization.migrations import FORMAT_VERSION
from fastprep.testing import assert_frames_close

FORMATS_DIRECTORY = Path(__file__).parent


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def version_directory(request):
    return FORMATS_DIRECTORY / f"v{request.param}"


def assert_equals_file(actual, path):
    assert_frames_close(actual, pl.read_csv(path, schema=actual.schema))


def test_the_recipe_gives_the_same_rows(version_directory):
    actual = (
        fp.Recipe.load(version_directory / "recipe.yaml")
        .clean(version_directory / "input.csv")
        .data
    )
    assert_equals_file(actual, version_directory / "cleaned.csv")


def test_the_fitted_file_gives_the_same_rows_and_checks_a_batch(version_directory):
    fitted = fp.Fitted.load(version_directory / "fitted.json")
    assert_equals_file(
        fitted.transform(version_directory / "input.csv").collect(),
        version_directory / "transformed.csv",
    )
    assert fitted.check(version_directory / "input.csv")
    assert not fitted.check(
        fp.read(version_directory / "input.csv").with_columns(pl.col("age") * 12)
    )


def test_stored_baseline_loads(version_directory):
    record = Baseline.from_json((version_directory / "baseline.json").read_text(), "baseline.json")
    assert record.outcome.rows_out == pl.read_csv(version_directory / "cleaned.csv").height


def test_version_2_sample_with_nested_columns_a_reference_and_a_mask():
    directory = FORMATS_DIRECTORY / "v2" / "orders"
    source = directory / "input.jsonl"
    options = {"references": {"shops": directory / "shops.csv"}, "mask_key": "0123456789abcdef"}
    fitted = fp.Fitted.load(directory / "fitted.json")
    for recipe in (fp.Recipe.load(directory / "recipe.yaml"), fitted):
        assert_equals_file(recipe.clean(source, **options).data, directory / "cleaned.csv")
    assert_equals_file(fitted.transform(source, **options).collect(), directory / "transformed.csv")


def test_current_version_has_a_sample_of_every_step():
    paths = (FORMATS_DIRECTORY / f"v{FORMAT_VERSION}").rglob("recipe.yaml")
    actual = {type(step) for path in paths for step in fp.Recipe.load(path).steps}
    classes = [value for name in fp.__all__ if isinstance(value := getattr(fp, name), type)]
    assert actual == {cls for cls in classes if cls.__module__.startswith("fastprep.steps.")}
