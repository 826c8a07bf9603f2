"""A forked worker raises an error where it would hang, and still works where it can."""

import sys

import polars as pl
import pytest

import fastprep as fp
from tests.capped import run_script

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and /proc")

SCRIPT = """
import os, signal, sys
import polars as pl
import fastprep as fp

path, parent_action = sys.argv[1:]
frame = pl.DataFrame({"kg": [None, 1.0]})
if parent_action == "polars":
    frame.lazy().sort("kg").group_by("kg").len().collect()
else:
    fitted = fp.Fitted.load(path)
if parent_action == "run":
    fitted.transform(frame)
calls = [
    lambda: fp.Fitted.load(path).transform(frame)["kg"][0],
    lambda: fp.Recipe(fp.Impute()).clean(frame).data["kg"][0],
]
if parent_action != "polars":
    calls.append(lambda: fitted.transform(frame)["kg"][0])
    calls.append(lambda: fitted.transform({"kg": None})["kg"])
if not os.fork():
    signal.alarm(30)
    for call in calls:
        try:
            print(call(), flush=True)
        except fp.UsageError as error:
            print(error.code if "spawn" in str(error) else error, flush=True)
    os._exit(0)
os.wait()
print(fp.Fitted.load(path).transform(frame)["kg"][0])
"""


@pytest.mark.parametrize(
    ("parent_action", "expected"),
    [
        ("run", ["forked_process"] * 4),
        ("polars", ["forked_process"] * 2),
        ("load", ["3.0", "1.0", "3.0", "3.0"]),
    ],
)
def test_forked_worker_does_not_hang(tmp_path, parent_action, expected):
    path = tmp_path / "fitted.json"
    fp.Recipe(fp.Impute()).fit(pl.DataFrame({"kg": [2.0, 4.0]}), path)
    result = run_script(SCRIPT, path, parent_action)
    assert result.stdout.split() == [*expected, "3.0"], result.stderr
