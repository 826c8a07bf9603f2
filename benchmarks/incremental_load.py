"""Time loading CSV into Delta, and an upsert, beside dlt and bare deltalake.

    python -m benchmarks.incremental_load DIRECTORY [--dlt-python PYTHON] [--large]

`--dlt-python` is the interpreter of a separate environment that has `dlt[deltalake]`. `--large`
measures only the peak memory of an upsert into 20M rows.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

ROW_COUNT, UPSERT_ROW_COUNT, LARGE_ROW_COUNT = 1_000_000, 100_000, 20_000_000

# A child inherits the peak memory of its parent, so the data is generated in a subprocess too.
GENERATE_SCRIPT = """
import sys, deltalake, numpy as np, polars as pl
directory, row_count, upsert_row_count = sys.argv[1], *map(int, sys.argv[2:])
generator = np.random.default_rng(0)
def generate(ids, version):
    count = len(ids)
    return pl.DataFrame({
        "id": ids, "version": np.full(count, version),
        **{f"count{n}": generator.integers(10_000, size=count) for n in range(2)},
        **{f"amount{n}": generator.normal(100, 20, count).round(2) for n in range(3)},
        **{f"label{n}": "item " + pl.Series(generator.integers(500, size=count)).cast(pl.String)
           for n in range(3)},
    })
ids = generator.choice(row_count * 11 // 10, upsert_row_count, replace=False)
generate(ids, 2).write_csv(f"{directory}/upsert.csv")
if row_count <= 1_000_000:
    generate(np.arange(row_count), 1).write_csv(f"{directory}/load.csv")
else:
    for start in range(0, row_count, 1_000_000):
        rows = generate(np.arange(start, start + 1_000_000), 1)
        deltalake.write_deltalake(f"{directory}/fastprep", rows, mode="append")
"""
DELTALAKE_SCRIPT = """
import sys, deltalake, polars as pl
task, source, table = sys.argv[1:]
rows = pl.read_csv(source)
if task == "load":
    deltalake.write_deltalake(table, rows, mode="append")
else:
    merger = deltalake.DeltaTable(table).merge(rows, "s.id = t.id", "s", "t")
    merger.when_matched_update_all("s.version >= t.version").when_not_matched_insert_all().execute()
"""
DLT_SCRIPT = """
import sys, dlt, pyarrow.csv
task, source, table = sys.argv[1:]
disposition = "append" if task == "load" else {"disposition": "merge", "strategy": "upsert"}
destination = dlt.destinations.filesystem(table)
pipeline = dlt.pipeline("orders", table + "/state", destination=destination, dataset_name="shop")
pipeline.run(pyarrow.csv.read_csv(source), table_name="orders", table_format="delta",
             primary_key="id", write_disposition=disposition)
"""


def measure_command(command: list[str]) -> tuple[float, float, float]:
    """Return the wall seconds, CPU seconds and peak MiB of `command`."""
    environment = os.environ | {"RUNTIME__DLTHUB_TELEMETRY": "false"}
    start = time.perf_counter()
    process = subprocess.Popen(command, env=environment)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, command)
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def build_command(tool: str, task: str, directory: Path, dlt_python: str) -> list[str]:
    source, table = str(directory / f"{task}.csv"), str(directory / tool)
    if tool == "dlt":
        return [dlt_python, "-c", DLT_SCRIPT, task, source, table]
    if tool == "deltalake":
        return [sys.executable, "-c", DELTALAKE_SCRIPT, task, source, table]
    mode = ["append"] if task == "load" else ["upsert", "--key", "id", "--order-by", "version"]
    arguments = ["clean", source, "-o", table, "--output-format", "delta", "-q", "--mode", *mode]
    return [sys.executable, "-m", "fastprep", *arguments]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="A directory to create.")
    parser.add_argument("--dlt-python")
    parser.add_argument("--large", action="store_true")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    directory = arguments.directory.absolute()
    directory.mkdir(parents=True)
    counts = [LARGE_ROW_COUNT if arguments.large else ROW_COUNT, UPSERT_ROW_COUNT]
    subprocess.run(
        [sys.executable, "-c", GENERATE_SCRIPT, directory, *map(str, counts)], check=True
    )
    if arguments.large:
        command = [*build_command("fastprep", "upsert", directory, ""), "--memory", "1GiB"]
        print(
            "upsert into 20M rows: {:.2f} s, {:.2f} CPU s, {:.0f} MiB".format(
                *measure_command(command)
            )
        )
        return
    measurements: dict[tuple[str, str], list[tuple[float, float, float]]] = {}
    for _ in range(arguments.repeats):
        for tool in ["fastprep", "deltalake", *(["dlt"] if arguments.dlt_python else [])]:
            for task in ("load", "upsert"):
                command = build_command(tool, task, directory, arguments.dlt_python)
                measurements.setdefault((task, tool), []).append(measure_command(command))
            shutil.rmtree(directory / tool)
    for (task, tool), runs in sorted(measurements.items()):
        seconds, cpu_seconds, peak = map(min, zip(*runs, strict=True))
        print(f"{task:<7}{tool:<10}{seconds:6.2f} s {cpu_seconds:6.2f} CPU s {peak:6.0f} MiB")


if __name__ == "__main__":
    main()
