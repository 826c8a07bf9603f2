"""The main job in dask.dataframe, without preserving row order. `sys.argv[3]` is the scheduler.

Dask's quantiles are approximate, so the client collects the columns and computes exact ones.
"""

import sys

import dask
import dask.dataframe as dd
from distributed import Client

from benchmarks.peers import parse_arguments


def apply_main_job(job):
    dtypes = dict.fromkeys(job.median_columns + job.mean_columns, "float64")
    table = dd.read_csv(job.input_path, engine="pyarrow", dtype=dtypes, blocksize="64MB")
    table = table.drop_duplicates(job.key_columns).persist()
    columns, means, *counts = dask.compute(
        table[list(dict.fromkeys(job.median_columns + job.iqr_columns))],
        table[job.mean_columns].mean(),
        *(table[name].value_counts(split_out=1) for name in job.mode_columns),
    )
    modes = {
        name: value_counts.sort_index().idxmax()
        for name, value_counts in zip(job.mode_columns, counts, strict=True)
    }
    fill_values = {**columns[job.median_columns].median(), **means, **modes}
    table = table.fillna(fill_values)
    for name, (q1, q3) in (
        columns.fillna(fill_values)[job.iqr_columns].quantile([0.25, 0.75]).items()
    ):
        table = table[table[name].between(q1 - 1.5 * (q3 - q1), q3 + 1.5 * (q3 - q1))]
    mean, std = dask.compute(
        table[job.zscore_columns].mean(), table[job.zscore_columns].std(ddof=0)
    )
    for name in job.zscore_columns:
        table = table[(table[name] - mean[name]).abs() <= 3 * std[name]]
    return table


if __name__ == "__main__":
    job, output_path = parse_arguments()
    with Client(sys.argv[3]):
        apply_main_job(job).to_parquet(
            output_path, compression="zstd", write_index=False, overwrite=True
        )
