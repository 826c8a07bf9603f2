"""Hand-written lazy Polars.

The deduplicated table is collected once and the statistics are applied as literals. That is
faster than one query with the aggregates inline, and than reading the source for each statistic.
"""

import polars as pl

from benchmarks.peers import parse_arguments


def scan_input(job):
    if job.input_path.endswith(".parquet"):
        return pl.scan_parquet(job.input_path)
    return pl.scan_csv(job.input_path, schema_overrides=dict.fromkeys(job.date_columns, pl.Date))


def write_output(table, output_path):
    if output_path.endswith(".csv"):
        table.sink_csv(output_path)
    else:
        table.sink_parquet(output_path)


def apply_main_job(table, job):
    table = table.unique(job.key_columns, keep=job.keep, maintain_order=True).collect().lazy()
    fill_values = table.select(
        pl.col(job.median_columns).median(),
        pl.col(job.mean_columns).mean(),
        *(pl.col(name).drop_nulls().mode().min() for name in job.mode_columns),
    ).collect()
    table = table.with_columns(pl.col(fill.name).fill_null(fill.item()) for fill in fill_values)
    quartiles = (
        table.select(pl.col(job.iqr_columns).quantile([0.25, 0.75], "linear")).collect().row(0)
    )
    is_within_iqr_bounds = pl.all_horizontal(
        pl.col(name).is_between(q1 - 1.5 * (q3 - q1), q3 + 1.5 * (q3 - q1))
        for name, (q1, q3) in zip(job.iqr_columns, quartiles, strict=True)
    )
    moments = table.filter(is_within_iqr_bounds).select(
        pl.struct(mean=pl.col(name).mean(), std=pl.col(name).std(ddof=0)).alias(name)
        for name in job.zscore_columns
    )
    is_within_zscore_bounds = pl.all_horizontal(
        pl.col(name).is_between(
            moment["mean"] - 3 * moment["std"], moment["mean"] + 3 * moment["std"]
        )
        for name, moment in moments.collect().row(0, named=True).items()
    )
    return table.filter(is_within_iqr_bounds & is_within_zscore_bounds)


if __name__ == "__main__":
    job, output_path = parse_arguments()
    write_output(apply_main_job(scan_input(job), job), output_path)
