"""Faults in a real process. Each leaves the input and the earlier outputs whole."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import fastprep as fp
from tests.io.write.helpers import snapshot_directory

resource = pytest.importorskip("resource", reason="needs POSIX signals and limits")

ROW_COUNT = 250_000  # With 24 columns of floats, more than the least memory keeps.
PAUSE_SCRIPT = Path(__file__).with_name("paused.py")
SIDE_OUTPUT_FLAGS = [
    "--recipe",
    "recipe.yaml",
    "--rejects",
    "rejects.csv",
    "--report",
    "report.json",
]
RESOURCE_FLAGS = ["--memory", "320MB", "--temp-dir", "temp"]


@pytest.fixture(scope="module")
def text():
    table = pl.DataFrame(np.random.default_rng(0).integers(0, 10, (ROW_COUNT, 24)) + 0.5)
    return pl.concat([table, table.head(7)]).write_csv().encode()


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch, text):
    monkeypatch.chdir(tmp_path)
    Path("input.csv").write_bytes(text)
    Path("recipe.yaml").write_text("steps:\n  - dedupe: {}\n")
    os.mkdir("temp")
    for output in ("out.parquet", "out/"):
        run_small_job(output, rejects="rejects.csv", report="report.json")


def run_small_job(output, **options):
    table = pl.DataFrame({"earlier": [1, 1, 2]})
    fp.Recipe(fp.Dedupe()).clean(table, output=output, temp_dir="temp", **options)


@contextmanager
def run_until(point, output="out.parquet"):
    command = [sys.executable, PAUSE_SCRIPT, point, "clean", "input.csv", "-o", output]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        [*command, *SIDE_OUTPUT_FLAGS, *RESOURCE_FLAGS], text=True, **pipes
    ) as process:
        try:
            assert point == "end" or process.stdout.readline(), process.stderr.read()
            yield process
        finally:
            process.kill()


def wait_for_exit(process):
    _, message = process.communicate("\n")
    assert "Traceback" not in message
    return process.returncode, message


@pytest.mark.parametrize(
    ("signal_number", "point", "output", "cause"),
    [
        (signal.SIGINT, "reading", "out.parquet", "SIGINT"),
        (signal.SIGINT, "writing", "out/", "SIGINT"),
        (signal.SIGINT, "renaming", "out.parquet", "SIGINT"),
        (signal.SIGTERM, "spilling", "out.parquet", "SIGTERM"),
        (signal.SIGTERM, "renaming", "out/", "SIGTERM"),
    ],
)
def test_signal_leaves_outputs_unchanged(tmp_path, signal_number, point, output, cause):
    before = snapshot_directory(tmp_path)
    with run_until(point, output) as process:
        process.send_signal(signal_number)
        status, message = wait_for_exit(process)
    assert status == 128 + signal_number
    assert cause in message
    assert snapshot_directory(tmp_path) == before


@pytest.mark.parametrize(("point", "output"), [("spilling", "out.parquet"), ("writing", "out/")])
def test_next_run_removes_stale_files_after_sigkill(tmp_path, point, output):
    before = snapshot_directory(tmp_path)
    with run_until(point, output):
        pass
    assert os.listdir("temp")
    assert before.items() < snapshot_directory(tmp_path).items()
    run_small_job("other.csv")
    os.remove("other.csv")
    assert snapshot_directory(tmp_path) == before


def test_outputs_are_complete_after_sigkill_during_commit():
    with run_until("renaming", "out/"):
        pass
    assert pl.read_parquet("out").height == ROW_COUNT
    assert json.loads(Path("report.json").read_text())["rows_in"] == 3
    run_small_job("out/")
    assert not [*Path().glob(".*"), *Path("temp").iterdir()]


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs to limit another process")
@pytest.mark.parametrize(
    ("point", "output", "operation"),
    [("spilling", "out.parquet", "temp"), ("writing", "out/", "writing rejects.csv")],
)
def test_full_disk_raises_machine_error(tmp_path, point, output, operation):
    before = snapshot_directory(tmp_path)
    with run_until(point, output) as process:
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (100, 100))
        status, message = wait_for_exit(process)
    assert status == 3
    assert "File too large" in message
    assert operation in message
    assert snapshot_directory(tmp_path) == before


@pytest.mark.parametrize(
    ("point", "change"),
    [
        ("reading", lambda text: text[: len(text) // 2]),
        ("spilling", lambda text: text.replace(b"1", b"2")),
        ("spilling", lambda text: text + text[-48:]),
    ],
)
def test_an_input_that_changes_fails_the_run(tmp_path, text, point, change):
    before = snapshot_directory(tmp_path)
    with run_until(point) as process:
        Path("input.csv").write_bytes(changed := change(text))
        status, message = wait_for_exit(process)
    assert status == 1
    assert "input.csv changed" in message
    assert snapshot_directory(tmp_path) == {**before, "input.csv": changed}


def test_an_output_that_is_the_input_is_refused(tmp_path):
    os.link("input.csv", "link.csv")
    before = snapshot_directory(tmp_path)
    with run_until("end", "link.csv") as process:
        status, message = wait_for_exit(process)
    assert status == 2
    assert "would replace the input input.csv" in message
    assert snapshot_directory(tmp_path) == before


def test_concurrent_run_is_refused_without_affecting_the_first():
    with run_until("spilling") as first:
        with run_until("end") as second:
            status, message = wait_for_exit(second)
        assert status == 2
        assert "Another run is writing out.parquet" in message
        assert wait_for_exit(first)[0] == 0
    assert pl.read_parquet("out.parquet").height == ROW_COUNT
    assert not [*Path().glob(".*"), *Path("temp").iterdir()]
