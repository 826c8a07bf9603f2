"""Time `Repair()` against the main job, file to file, as whole processes.

`Repair` runs on the main table, and on that table with a postcode and a city that it determines,
in which 1% of the cities have a typo.
"""

import argparse
import string
from pathlib import Path

import numpy as np
import polars as pl

import fastprep as fp
from benchmarks import datasets
from benchmarks.main_job import build_main_recipe
from benchmarks.measurement import (
    build_fastprep_command,
    compile_bytecode,
    measure_interleaved,
    summarize_measurements,
)

POSTCODE_COUNT = 20_000
CITY_COUNT = 1000
TYPO_FRACTION = 0.01


def add_dirty_addresses(block: pl.DataFrame, seed: int) -> pl.DataFrame:
    letters = np.random.default_rng(0).choice(list(string.ascii_lowercase), (CITY_COUNT, 9))
    rng = np.random.default_rng([1, seed])
    postcodes = rng.integers(0, POSTCODE_COUNT, block.height)
    city = pl.lit(pl.Series(["".join(row) for row in letters]).gather(postcodes % CITY_COUNT))
    deleted_index = pl.lit(pl.Series(rng.integers(0, 9, block.height)))
    typo = city.str.head(deleted_index) + city.str.slice(deleted_index + 1)
    has_typo = pl.lit(pl.Series(rng.random(block.height) < TYPO_FRACTION))
    return block.with_columns(
        postcode="P" + pl.Series(postcodes).cast(pl.String),
        city=pl.when(has_typo).then(typo).otherwise(city),
    )


def get_dirty_csv(row_count: int) -> Path:
    blocks = (
        add_dirty_addresses(block, index)
        for index, block in enumerate(datasets.generate_blocks(row_count))
    )
    return datasets.get_cached_path(
        f"dirty-addresses-{row_count}.csv", lambda path: datasets.write_csv_blocks(path, blocks)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    jobs = {
        "main": (build_main_recipe(), datasets.get_main_csv(arguments.rows)),
        "repair": (fp.Recipe(fp.Repair()), datasets.get_main_csv(arguments.rows)),
        "repair-dirty": (fp.Recipe(fp.Repair()), get_dirty_csv(arguments.rows)),
    }
    compile_bytecode()
    with datasets.create_output_directory() as directory:
        commands = {}
        for label, (recipe, input_path) in jobs.items():
            recipe_path, output_path = directory / f"{label}.yaml", directory / f"{label}.parquet"
            recipe.save(recipe_path)
            commands[label] = build_fastprep_command(
                "clean", input_path, "--recipe", recipe_path, "--output", output_path
            )
        measurements = measure_interleaved(commands, arguments.repeats)
        cities = pl.read_parquet(directory / "repair-dirty.parquet", columns="city")["city"]
    main_seconds = summarize_measurements(measurements["main"]).seconds
    for label, runs in measurements.items():
        summary = summarize_measurements(runs)
        print(
            f"{label:13} {summary.seconds:6.2f} s  {summary.seconds / main_seconds:5.2f}x  "
            f"{summary.peak_bytes / 2**20:6.0f} MiB"
        )
    print(f"{cities.n_unique():,} distinct cities after the repair, of {CITY_COUNT:,} real ones")


if __name__ == "__main__":
    main()
