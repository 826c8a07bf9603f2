"""Measure the accuracy, time and memory of `Dedupe(method="fuzzy")`, file to file.

python -m benchmarks.near_duplicates labelled DIRECTORY --splink-python VENV/bin/python
python -m benchmarks.near_duplicates generated
python -m benchmarks.near_duplicates scaling --rows 100000 1000000 --memory 2GiB

DIRECTORY holds febrl3.csv and historical_50k.parquet, from moj-analytical-services/splink_datasets.
"""

import argparse
import tempfile
from pathlib import Path

import polars as pl

import fastprep as fp
from benchmarks.duplicate_datasets import (
    ENTITY,
    compute_pairwise_scores,
    generate_businesses,
    generate_contacts,
    generate_sparse_contacts,
)
from benchmarks.measurement import (
    Command,
    Measurement,
    build_fastprep_command,
    compile_bytecode,
    compute_time_ratio,
    measure_command,
    measure_interleaved,
    summarize_measurements,
)

SPLINK_SCRIPT = Path(__file__).parent / "peers" / "with_splink.py"


def build_dedupe_command(input_path: Path, output_path: Path, label_names: list[str]) -> list[str]:
    """Return a command that clusters on all columns but `label_names`, with default options."""
    recipe_path = output_path.with_suffix(".yaml")
    step = fp.Dedupe(fp.selectors.everything(label_names), method="fuzzy", action="cluster")
    fp.Recipe(step).save(recipe_path)
    return build_fastprep_command("clean", input_path, "-o", output_path, "--recipe", recipe_path)


def print_result(title: str, measurement: Measurement, output_path: Path, label: pl.Expr) -> None:
    labels = pl.read_parquet(output_path).select("cluster_id", expected=label)
    precision, recall, f1 = compute_pairwise_scores(labels["cluster_id"], labels["expected"])
    print(
        f"{title:<26} precision {precision:.4f}  recall {recall:.4f}  F1 {f1:.4f}  "
        f"{measurement.seconds:6.2f} s  {measurement.peak_mib:6.0f} MiB",
        flush=True,
    )


def measure_labelled(
    data_directory: Path, splink_python: Path | None, repeat_count: int, directory: Path
) -> None:
    output_path = directory / "febrl3.parquet"
    command = build_dedupe_command(data_directory / "febrl3.csv", output_path, ["rec_id"])
    person = pl.col("rec_id").str.split("-").list.get(1)
    print_result("febrl3", measure_command(command), output_path, person)

    input_path = data_directory / "historical_50k.parquet"
    label_names = ["unique_id", "cluster"]
    commands: dict[str, Command] = {
        "fastprep": build_dedupe_command(input_path, directory / "fastprep.parquet", label_names)
    }
    if splink_python:
        output_path = directory / "splink.parquet"
        commands["splink"] = [splink_python, SPLINK_SCRIPT, input_path, output_path]
    measurements = measure_interleaved(commands, repeat_count)
    for tool, runs in measurements.items():
        title, output_path = f"historical_50k, {tool}", directory / f"{tool}.parquet"
        print_result(title, summarize_measurements(runs), output_path, pl.col("cluster"))
    if splink_python:
        ratio = compute_time_ratio(measurements["splink"], measurements["fastprep"])
        print(f"Splink's time / fastprep's time: {ratio:.2f}")


def measure_table(title: str, table: pl.DataFrame, memory: str, directory: Path) -> float:
    """Print the result for `table`, and return its time in seconds."""
    input_path, output_path = directory / "input.parquet", directory / "output.parquet"
    table.write_parquet(input_path)
    command = build_dedupe_command(input_path, output_path, [ENTITY])
    measurement = measure_command([*command, "--memory", memory])
    print_result(title, measurement, output_path, pl.col(ENTITY))
    return measurement.seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    labelled = commands.add_parser("labelled")
    labelled.add_argument("directory", type=Path)
    labelled.add_argument("--splink-python", type=Path, help="An interpreter that has Splink 5.")
    labelled.add_argument("--repeats", type=int, default=3)
    commands.add_parser("generated")
    scaling = commands.add_parser("scaling")
    scaling.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    scaling.add_argument("--memory", default="2GiB")
    arguments = parser.parse_args()

    compile_bytecode()
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        if arguments.command == "labelled":
            measure_labelled(
                arguments.directory.resolve(), arguments.splink_python, arguments.repeats, directory
            )
        elif arguments.command == "generated":
            measure_table(
                "1,000 sparse contacts", generate_sparse_contacts(1000), "2GiB", directory
            )
            measure_table("10,000 businesses", generate_businesses(10_000), "2GiB", directory)
        else:
            seconds = [
                measure_table(
                    f"{count:,} contacts", generate_contacts(count), arguments.memory, directory
                )
                for count in arguments.rows
            ]
            print(f"Last time / first time: {seconds[-1] / seconds[0]:.1f}")


if __name__ == "__main__":
    main()
