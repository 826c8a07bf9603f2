import inspect
import json
import re
import subprocess
import sys

import pytest
from click.testing import CliRunner

import fastprep as fp
from fastprep.cli import COMMANDS, build_application
from fastprep.io.read import ReadOptions
from fastprep.runtime.options import RunOptions


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "raw.csv").write_text("id,kg\n1,1\n2,\n2,\n3,2\n4,3\n5,4\n6,90\n")
    (tmp_path / "recipe.yaml").write_text("ids: id\nsteps: [dedupe, impute, outliers]")
    return tmp_path


def run_command(line):
    return CliRunner().invoke(build_application(), line.split(), catch_exceptions=False)


def test_saved_fit_reproduces_clean(working_directory):
    first = run_command("clean raw.csv -o a.csv --recipe recipe.yaml --save-fitted fit.json")
    assert (first.exit_code, first.stdout) == (0, "")
    assert "7 rows in, 5 out, 2 rejected" in first.stderr
    assert run_command("clean raw.csv -o b.csv --fitted fit.json --quiet").stderr == ""
    assert (
        (working_directory / "a.csv").read_text()
        == (working_directory / "b.csv").read_text()
        == "id,kg\n1,1\n2,3\n3,2\n4,3\n5,4\n"
    )


def test_fit_transform_and_explain(working_directory):
    assert run_command("fit raw.csv --recipe recipe.yaml -o fit.json").exit_code == 0
    assert run_command("transform raw.csv --fitted fit.json -o all.csv").exit_code == 0
    assert (working_directory / "all.csv").read_text().splitlines()[2:4] == ["2,3", "2,3"]
    assert re.search(
        "outliers learns .*quantiles", run_command("explain raw.csv --recipe recipe.yaml").stdout
    )


def test_json_logs():
    lines = run_command(
        "clean raw.csv -o a.csv --recipe recipe.yaml --json-logs --max-rejected 0"
    ).stderr
    events = [json.loads(line) for line in lines.splitlines()]
    assert [event["event"] for event in events[-3:]] == ["pass", "done", "error"]
    assert (events[-2]["rows_rejected"], events[-1]["exit_status"]) == (2, 1)
    assert (events[-1]["code"], events[-1]["fields"]["rejected_count"]) == ("too_many_rejects", 1)


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("absent.csv -o out.csv", 2, "absent.csv"),
        ("raw.csv -o raw.csv", 2, "input"),
        ("raw.csv -o out.csv --recipe recipe.yaml --report recipe.yaml", 2, "report"),
        ("raw.csv -o out.csv --fitted recipe.yaml", 2, "is a recipe"),
        ("raw.csv -o out.csv --fitted raw.csv", 2, "not a fitted file"),
        ("raw.csv -o out.csv --memory plenty", 2, "2GB"),
        ("raw.csv -o out.csv --type kg=date", 1, "kg"),
        ("raw.csv -o out.csv --recipe recipe.yaml --max-rejected 1%", 1, "--max-rejected"),
    ],
)
def test_failures_have_a_message_and_a_status_and_overwrite_nothing(
    working_directory, line, status, message
):
    (working_directory / "out.csv").write_text("earlier")
    before = {path: path.read_bytes() for path in working_directory.iterdir()}
    result = run_command(f"clean {line}")
    assert result.exit_code == status
    assert message in result.stderr.splitlines()[-1]
    assert {path: path.read_bytes() for path in working_directory.iterdir()} == before


def test_control_characters_do_not_reach_the_terminal(working_directory):
    (working_directory / "raw.csv").write_text("na\x1b[2Jme,kg\na,1\n")
    assert "\x1b" not in run_command("explain raw.csv").stdout


@pytest.mark.parametrize("name", COMMANDS)
def test_help_shows_an_example(name):
    assert f"Example: fastprep {name}" in run_command(f"{name} --help").stdout


def test_help_loads_no_heavy_library():
    code = "import sys, fastprep.cli; fastprep.cli.build_application(); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert {"polars", "numpy", "pydantic", "rich"}.isdisjoint(loaded.stdout.split())


def test_clean_pipes_stdin_to_stdout():
    command = [sys.executable, "-m", "fastprep", "clean", "-", "-o", "-"]
    result = subprocess.run(
        command, input="a;b\n1,5;x\n", capture_output=True, text=True, check=True
    )
    assert result.stdout == "a,b\n1.5,x\n"


def test_every_reading_option_has_a_flag():
    help_text = run_command("clean --help").stdout
    for name in ReadOptions.model_fields.keys() - {"types", "aliases"}:
        assert re.search(f"--{name.replace('_', '-')}[ ,]", help_text)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_and_its_python_call_have_the_same_options(name):
    call = next(
        getattr(owner, name) for owner in (fp, fp.Recipe, fp.Fitted) if hasattr(owner, name)
    )
    keywords = inspect.signature(call).parameters
    command = build_application().commands[name]
    flags = {parameter.name: parameter for parameter in command.params}
    shared = {*ReadOptions.model_fields, *RunOptions.__annotations__, "quiet", "json_logs"}
    own = flags.keys() - shared - {"inputs", "recipe", "fitted"}
    # A command returns no result, so it has no fitted recipe to keep.
    assert own == keywords.keys() - {"self", "data", "recipe", "fitted", "options", "keep_fitted"}
    for option in own:
        if not flags[option].required and flags[option].default is not None:
            assert str(flags[option].default) == str(keywords[option].default), option


@pytest.mark.parametrize(
    ("line", "status", "expected_text"),
    [
        ("clean raw.csv -o a.csv --sep ;", 0, "With ',' it has 2. Correct --separator"),
        ("clean raw.csv -o a.csv --max-columns 1", 1, "raise --max-columns"),
        ("clean raw.csv -o a.csv --footer 2 --header-rows 2", 0, "4 rows in"),
        ("clean bare.csv -o a.csv", 0, "or --header if"),
        ("split raw.csv -o a.csv b.csv", 2, "Repeat -o"),
        ("split raw.csv -o a.csv -o b.csv --sizes 1/1/1/1", 2, "--sizes has two or three"),
    ],
)
def test_messages_name_options_as_flags(working_directory, line, status, expected_text):
    (working_directory / "bare.csv").write_text("1.5,20\n2.5,31\n4.5,17\n")
    result = run_command(line)
    assert result.exit_code == status
    assert expected_text in result.stderr
