"""Killed and concurrent runs, as real processes, leave every row exactly once."""

import signal
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import fastprep as fp

SCRIPT = Path(__file__).with_name("interrupted.py")
PUBLISH = "fastprep.io.tables.writer:TableDestination.publish"
RECORD = "fastprep.io.tables.databases.base:DatabaseStore._record_files"
DELTA_WRITE = "deltalake.write_deltalake"
RECIPE = fp.Recipe(fp.Rule("id", min=0))


def write_file(landing, number):
    (landing / f"{number}.csv").write_text(f"id\n{number}\n{-number}\n")


def start_run(destination, data, target, action):
    directory = Path(data).parent if Path(data).is_dir() else Path(data).parents[1]
    RECIPE.save(recipe_path := directory / "recipe.yaml")
    command = [sys.executable, SCRIPT, target, action, "clean", data, *destination.flags]
    command += ["--mode", "append", "--recipe", recipe_path, "--rejects", directory / "rejects"]
    command += ["--temp-dir", directory / "scratch"]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def assert_loaded_once(destination, landing, count):
    numbers = list(range(1, count + 1))
    assert destination.fetch_rows() == [(number,) for number in numbers]
    rejects = [pl.read_csv(path)["id"] for path in landing.parent.glob("rejects/*.csv")]
    assert sorted(-pl.concat(rejects)) == numbers


def test_kill_and_rerun(destination, landing):
    is_delta = destination.kind == "delta"
    points = [
        (DELTA_WRITE, "kill_before", False) if is_delta else (RECORD, "kill_after", False),
        (PUBLISH, "kill_after", True),
        (PUBLISH, "kill_before", False) if is_delta else (RECORD, "kill_before", False),
    ]
    for number, (target, action, has_committed) in enumerate(points, 1):
        write_file(landing, number)
        with start_run(destination, landing, target, action) as process:
            assert process.wait() == -signal.SIGKILL
        result = destination.load(landing, "append", RECIPE, rejects=landing.parent / "rejects")
        assert result.report.rows_out == (0 if has_committed else 1)
        assert_loaded_once(destination, landing, number)


@pytest.mark.parametrize("is_first_load", [True, False])
def test_two_runs_at_once(destination, landing, is_first_load):
    write_file(landing, 1)
    if not is_first_load:
        destination.load(landing, "append", RECIPE, rejects=landing.parent / "rejects")
    # Both runs have selected file 2, and on Delta have passed every check, when they resume.
    target = DELTA_WRITE if destination.kind == "delta" else PUBLISH
    processes = []
    for number in (2, 3):
        write_file(landing, number)
        processes.append(start_run(destination, landing, target, "pause_before"))
        assert processes[-1].stdout.readline() == "paused\n"
    for process in processes:
        print(file=process.stdin, flush=True)
    for process in processes:
        process.communicate()
        assert process.returncode == 0
    assert_loaded_once(destination, landing, 3)
