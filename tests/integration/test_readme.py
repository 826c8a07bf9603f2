"""Test the README's commands and claims.

`test_docs` runs its Python code, and `.ci/run` tests its installation commands.
"""

import datetime as dt
import re
import shlex
import shutil
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import fastprep as fp
from fastprep.cli import build_application
from fastprep.testing import assert_frames_close, create_partitioned_budget

ROOT = Path(__file__).parents[2]
README = (ROOT / "README.md").read_text("utf-8")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


def run_commands(prefix):
    """Run the README's fastprep commands that start with `prefix`, and return their count."""
    lines = re.findall(rf"(?m)^{prefix}fastprep ([a-z]+ \S+ -o .*)", README)
    for line in lines:
        result = CliRunner().invoke(build_application(), shlex.split(line), catch_exceptions=False)
        assert result.exit_code == 0, result.output
    return len(lines)


def test_first_command_accounts_for_every_row():
    assert run_commands("uv run --no-dev ") == 1
    raw, rejects = fp.read("examples/customers.csv"), pl.read_csv("out/rejects.csv")
    kept = raw.with_row_index(offset=1).filter(~pl.col("index").is_in(rejects["_row"].to_list()))
    assert pl.read_parquet("out/clean.parquet")["customer"].equals(kept["customer"])
    assert set(rejects["_step"]) == {"dedupe", "outliers", "outliers_2"}
    assert rejects["_reason"].null_count() == 0


def test_workflow_commands_succeed():
    shutil.copy("examples/customers.csv", "raw.csv")
    Path("landing").mkdir()
    shutil.copy("raw.csv", "landing")
    assert run_commands("") == 5
    assert fp.read("warehouse/customers")["customer"].is_unique().all()
    assert all("<svg" in Path(page).read_text("utf-8") for page in ("profile.html", "run.html"))
    assert len(fp.read("rejects.csv")) + len(fp.read("clean.parquet")) == len(fp.read("raw.csv"))


def test_spilling_does_not_change_result():
    recipe, raw = fp.Recipe.load("examples/customers.yaml"), fp.read("examples/customers.csv")
    result = recipe.clean(raw, "out.parquet", memory=create_partitioned_budget(raw, 8, spill=True))
    assert result.report.bytes_spilled > 0
    assert_frames_close(result.data.collect(), recipe.clean(raw).data)


def test_csv_format_is_detected_and_ambiguous_date_stays_string():
    Path("raw.csv").write_text(
        "Sales by day\n\nday;price;due\n30.01.2024;1,5;03/04/2024\n02.02.2024;2,25;05/06/2024\n"
    )
    with pytest.warns(fp.FastprepNotice, match="'due'.*date_format"):
        actual = fp.read("raw.csv")
    assert actual.row(1) == (dt.date(2024, 2, 2), 2.25, "05/06/2024")


@pytest.mark.parametrize(
    "step",
    [
        fp.Impute(strategy="knn"),
        fp.Outliers(method="knn"),
        fp.Resample(method="smote"),
        fp.SelectFeatures(method="trees", k=1),
    ],
    ids=repr,
)
def test_step_raises_if_training_rows_exceed_memory(step):
    rows = pl.DataFrame(np.random.default_rng(0).normal(size=(4000, 3)))
    rows = rows.with_columns(y=pl.int_range(pl.len()) % 3 == 0)
    with pytest.raises(fp.UsageError, match="memory"):
        fp.Recipe(step, target="y").clean(
            rows, memory=replace(create_partitioned_budget(rows, 4), result_bytes=1000)
        )


@pytest.mark.parametrize(("step", "copy_count"), [(fp.Dedupe(), 1), (fp.Shuffle(), 2)], ids=repr)
@pytest.mark.parametrize(("dtype", "value_bytes"), [(pl.Float64, 10), (pl.String, 20)])
def test_temporary_disk_usage_is_within_documented_bound(
    tmp_path, step, copy_count, dtype, value_bytes
):
    rows = pl.DataFrame(np.random.default_rng(0).random((20_000, 10)).round(8)).cast(dtype)
    rows.write_parquet("in.parquet")
    (temp_directory := tmp_path / "scratch").mkdir()
    disk_usage_bytes = []

    def record_disk_usage(progress):
        if progress.finished:
            disk_usage_bytes.append(sum(path.stat().st_size for path in temp_directory.rglob("*")))

    budget = create_partitioned_budget(rows, 4, spill=True)
    fp.Recipe(step).clean(
        "in.parquet",
        "out.parquet",
        memory=budget,
        temp_dir=temp_directory,
        progress=record_disk_usage,
    )
    assert 0 < max(disk_usage_bytes) <= copy_count * value_bytes * rows.height * rows.width


def test_python_version_and_extras_match_pyproject():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    assert f"Python {project['requires-python'].removeprefix('>=')} or later" in README
    assert all(
        f"`{extra}`" in README for extra in project["optional-dependencies"].keys() - {"all"}
    )


def test_readme_lists_every_page_and_example():
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in README] == []
    assert "seven worked examples" in README
    assert len(list(ROOT.glob("examples/[0-9]*.py"))) == 7
