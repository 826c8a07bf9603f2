import json
import subprocess
import sys

import polars as pl
import pytest

# Prints the type of each public name after importing the modules on standard input.
DESCRIBE_LIBRARIES = """
import importlib, json, sys
from fastprep.cli.process import configure_process
configure_process(uses_cluster=sys.argv[1] == "eager")
for name in json.load(sys.stdin):
    importlib.import_module(name)
libraries = map(importlib.import_module, ["numpy", "polars", "polars.functions"])
types = [{name: type(getattr(item, name)).__name__ for name in item.__all__} for item in libraries]
modules = [name for name in sys.modules if name.startswith(("numpy.", "polars."))]
print(json.dumps([types, modules]))
"""
LIST_MODULES = """
import sys
from fastprep.cli import main
try:
    main()
finally:
    print(*sys.modules)
"""
EXIT_WITH_PENDING_WORK = """
import atexit, sys, threading
from fastprep.cli.process import skip_teardown
with skip_teardown():
    atexit.register(print, "handler")
    threading.Timer(0.05, print, ["thread"]).start()
    sys.exit(3)
"""


def run_script(script, *arguments, **options):
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.check_output(command, text=True, **options)


def test_lazy_imports_resolve_to_the_same_types_as_eager_imports():
    expected, modules = json.loads(run_script(DESCRIBE_LIBRARIES, "eager", input="[]"))
    actual, _ = json.loads(run_script(DESCRIBE_LIBRARIES, "lazy", input=json.dumps(modules[::-1])))
    assert actual == expected


@pytest.mark.parametrize("input_name", ["raw.csv", "raw.parquet"])
def test_small_command_leaves_heavy_modules_unloaded(tmp_path, input_name):
    table = pl.DataFrame({"id": [1, 2, 2, 3, 4, 5, 6], "kg": [1, None, None, 2, 3, 4, 90]})
    table.write_csv(tmp_path / "raw.csv")
    table.write_parquet(tmp_path / "raw.parquet")
    (tmp_path / "recipe.yaml").write_text("ids: id\nsteps: [dedupe, impute, outliers]")
    arguments = ["clean", input_name, "-o", "clean.parquet", "--recipe", "recipe.yaml", "-q"]
    loaded = set(run_script(LIST_MODULES, *arguments, cwd=tmp_path).split())
    assert pl.read_parquet(tmp_path / "clean.parquet")["kg"].to_list() == [1, 3, 2, 3, 4]
    assert "polars.dataframe.frame" in loaded
    heavy_modules = {
        *("distributed", "matplotlib", "pandas", "rich", "scipy", "sklearn", "sqlglot"),
        *("numpy.linalg", "polars.io.iceberg", "fastprep.io.write.commit.remote"),
        "pyarrow",
    }
    assert heavy_modules & loaded == set()


def test_exit_waits_for_threads_and_handlers_and_flushes_output():
    with pytest.raises(subprocess.CalledProcessError) as failure:
        run_script(EXIT_WITH_PENDING_WORK)
    assert (failure.value.returncode, failure.value.output) == (3, "thread\nhandler\n")
