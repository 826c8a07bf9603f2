"""Tests what `suggest` and `profile` print when they write a file."""

import polars as pl
import pytest
from click.testing import CliRunner

from fastprep.cli import build_application


@pytest.fixture(autouse=True)
def create_input(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pl.DataFrame({"city": ["London", "Paris"] * 20 + ["Lodnon"]}).write_csv("raw.csv")


def run_command(line):
    result = CliRunner().invoke(build_application(), line.split(), catch_exceptions=False)
    assert result.exit_code == 0
    return result


def test_suggest_names_the_disabled_steps_and_the_flag():
    messages = run_command("suggest raw.csv -o recipe.yaml").stderr
    assert "repair: " in messages
    assert "--repair" in messages


def test_repair_flag_enables_the_repairs():
    assert "--repair" not in run_command("suggest raw.csv --repair -o recipe.yaml").stderr
    run_command("clean raw.csv --recipe recipe.yaml -o clean.csv")
    assert set(pl.read_csv("clean.csv")["city"]) == {"London", "Paris"}


def test_profile_prints_the_findings_of_a_saved_report():
    assert "'Lodnon'" in run_command("profile raw.csv -o profile.json").stderr
    assert "'Lodnon'" not in run_command("profile raw.csv -o profile.json --no-samples").stderr
