"""The main job in pandas, with the pyarrow CSV parser."""

import glob

import pandas as pd

from benchmarks.peers import parse_arguments


def read_input(job):
    if job.input_path.endswith(".parquet"):
        return pd.read_parquet(job.input_path)
    dtypes = dict.fromkeys(job.date_columns, "date32[pyarrow]") | dict.fromkeys(
        job.mode_columns, "category"
    )
    dtypes |= dict.fromkeys(job.median_columns + job.mean_columns, "float64")
    parts = [
        pd.read_csv(path, engine="pyarrow", dtype=dtypes)
        for path in sorted(glob.glob(job.input_path))
    ]
    return parts[0] if len(parts) == 1 else pd.concat(parts, ignore_index=True)


def apply_main_job(table, job):
    table = table.drop_duplicates(job.key_columns, keep=job.keep)
    modes = {name: table[name].mode().iloc[0] for name in job.mode_columns}
    table = table.fillna(
        {**table[job.median_columns].median(), **table[job.mean_columns].mean(), **modes}
    )
    values = table[job.iqr_columns]
    q1, q3 = (row for _, row in values.quantile([0.25, 0.75]).iterrows())
    is_within_bounds = (values >= q1 - 1.5 * (q3 - q1)) & (values <= q3 + 1.5 * (q3 - q1))
    table = table[is_within_bounds.all(axis=1)]
    values = table[job.zscore_columns]
    return table[((values - values.mean()).abs() <= 3 * values.std(ddof=0)).all(axis=1)]


if __name__ == "__main__":
    job, output_path = parse_arguments()
    table = apply_main_job(read_input(job), job)
    if output_path.endswith(".csv"):
        table.to_csv(output_path, index=False)
    else:
        table.to_parquet(output_path, compression="zstd", index=False)
