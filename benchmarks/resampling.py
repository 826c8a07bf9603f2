"""Time resampling against imbalanced-learn, and from file to file within a memory budget.

python -m benchmarks.resampling smote
python -m benchmarks.resampling methods --rows 50000 --columns 4 12 30
python -m benchmarks.resampling file --rows 50000000 --memory 2GiB
"""

import argparse
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import fastprep as fp
from benchmarks.datasets import BLOCK_ROW_COUNT
from benchmarks.measurement import build_fastprep_command, measure_command
from fastprep.resampling.imblearn import IMBLEARN_EQUIVALENTS, get_sampler_class

SMOTE_ROW_COUNTS = {4: 1_000_000, 12: 500_000, 30: 300_000}


def generate_table(
    row_count: int, column_count: int, minority_fraction: float, seed: int = 0
) -> pl.DataFrame:
    """Generate two overlapping isotropic Gaussians, the worst case for neighbor search."""
    rng = np.random.default_rng(seed)
    labels = (rng.random(row_count) < minority_fraction).astype(np.int64)
    shift = labels * 2 / np.sqrt(column_count)
    return pl.DataFrame(
        {f"x{index}": rng.normal(size=row_count) + shift for index in range(column_count)}
        | {"y": labels}
    )


def measure_min_time(run_count: int, function: Callable[[], object]) -> tuple[float, object]:
    seconds = []
    for _ in range(run_count):
        start = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def compare_with_imblearn(
    method: str, row_count: int, column_count: int, run_count: int, use_arrays: bool
) -> None:
    """Time fastprep on a Polars frame, and the peer on pandas or, if `use_arrays`, NumPy."""
    table = generate_table(row_count, column_count, minority_fraction=0.1)
    features, labels = table.drop("y").to_pandas(), table["y"].to_pandas()
    peer_inputs = (
        (np.ascontiguousarray(features), labels.to_numpy()) if use_arrays else (features, labels)
    )
    recipe, sampler = fp.Recipe(fp.Resample(method), target="y"), get_sampler_class(method)()
    recipe.clean(table.head(5000))  # Warm up both tools, to exclude imports.
    sampler.fit_resample(peer_inputs[0][:5000], peer_inputs[1][:5000])
    fastprep_seconds, result = measure_min_time(run_count, partial(recipe.clean, table))
    peer_seconds, (_, expected) = measure_min_time(
        run_count, partial(sampler.fit_resample, *peer_inputs)
    )
    actual_counts = Counter(result.data["y"].to_list())
    for label, expected_count in Counter(expected.tolist()).items():
        # The tools sample and scale differently, so class counts agree only approximately.
        difference = abs(actual_counts[label] - expected_count)
        assert difference <= 0.03 * expected_count + 100, (method, actual_counts, expected_count)
    description = f"{method:<12}{row_count:>10,} x {column_count:<3}"
    print(
        f"{description} fastprep {fastprep_seconds:7.3f} s  "
        f"imbalanced-learn {peer_seconds:7.3f} s  {peer_seconds / fastprep_seconds:5.1f}x",
        flush=True,
    )


def write_input_files(directory: Path, row_count: int, column_count: int) -> None:
    directory.mkdir()
    for index, start in enumerate(range(0, row_count, BLOCK_ROW_COUNT)):
        block = generate_table(
            min(BLOCK_ROW_COUNT, row_count - start),
            column_count,
            minority_fraction=0.01,
            seed=index,
        )
        block.write_parquet(directory / f"{index}.parquet", compression="lz4")


def measure_file_job(
    method: str, row_count: int, column_count: int, memory: str, directory: Path
) -> None:
    """Balance a 1% minority class in a subprocess, reusing any input in `directory`."""
    input_path = directory / f"imbalanced-{row_count}x{column_count}"
    output_path = directory / "balanced.parquet"
    if not input_path.exists():
        write_input_files(input_path, row_count, column_count)
    recipe_path = directory / "balance.yaml"
    fp.Recipe(fp.Resample(method), target="y").save(recipe_path)
    command = build_fastprep_command(
        "clean", input_path, "-o", output_path, "--recipe", recipe_path
    )
    measurement = measure_command([*command, "--memory", memory, "--temp-dir", directory])
    counts = pl.scan_parquet(output_path).group_by("y").len().collect()["len"].to_list()
    assert counts[0] == counts[1], counts
    output_path.unlink()
    print(
        f"{method} {row_count:,} x {column_count} to {sum(counts):,} rows with memory={memory}: "
        f"{measurement.seconds:.1f} s, peak {measurement.peak_mib:,.0f} MiB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("job", choices=["smote", "methods", "file"])
    parser.add_argument("--rows", type=int)
    parser.add_argument("--columns", type=int, nargs="+")
    parser.add_argument("--method", nargs="+", choices=list(IMBLEARN_EQUIVALENTS))
    parser.add_argument("--runs", type=int, default=1, help="Report the minimum of this many runs.")
    parser.add_argument("--arrays", action="store_true", help="Pass NumPy arrays to the peer.")
    parser.add_argument("--memory", default="2GiB")
    parser.add_argument("--directory", type=Path, help="Caches the input of the file job.")
    options = parser.parse_args()
    for method in options.method or (
        list(IMBLEARN_EQUIVALENTS) if options.job == "methods" else ["smote"]
    ):
        for column_count in options.columns or ([8] if options.job == "file" else SMOTE_ROW_COUNTS):
            if options.job == "file":
                with tempfile.TemporaryDirectory() as temporary_directory:
                    directory = (options.directory or Path(temporary_directory)).resolve()
                    measure_file_job(
                        method, options.rows or 50_000_000, column_count, options.memory, directory
                    )
            else:
                is_full_size = options.job == "smote" or method in ("smote", "over", "under")
                default_row_count = (
                    SMOTE_ROW_COUNTS.get(column_count, 300_000) if is_full_size else 30_000
                )
                row_count = options.rows or default_row_count
                compare_with_imblearn(method, row_count, column_count, options.runs, options.arrays)


if __name__ == "__main__":
    main()
