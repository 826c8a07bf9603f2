"""The main job in DuckDB, without preserving row order."""

import duckdb

from benchmarks.peers import parse_arguments


def to_double_literal(value):
    return f"'{value!r}'::DOUBLE"


def build_between_condition(name, lower_bound, upper_bound):
    return f"{name} BETWEEN {to_double_literal(lower_bound)} AND {to_double_literal(upper_bound)}"


def fetch_row(connection, expressions, source):
    return connection.execute(f"SELECT {', '.join(expressions)} FROM {source}").fetchone()


def create_deduplicated_table(connection, job):
    if job.key_columns:
        connection.execute("SET preserve_insertion_order = true")
        connection.execute(f"CREATE TEMP TABLE raw AS FROM '{job.input_path}'")
        connection.execute("SET preserve_insertion_order = false")
        aggregate = "min" if job.keep == "first" else "max"
        kept_row_ids = f"SELECT {aggregate}(rowid) FROM raw GROUP BY {', '.join(job.key_columns)}"
        query = f"FROM raw WHERE rowid IN ({kept_row_ids})"
    else:
        query = f"SELECT DISTINCT * FROM '{job.input_path}'"
    connection.execute(f"CREATE TEMP TABLE deduplicated AS {query}")


def create_imputed_view(connection, job):
    aggregates = {name: f"median({name})" for name in job.median_columns}
    aggregates |= {name: f"avg({name})" for name in job.mean_columns}
    values = fetch_row(connection, aggregates.values(), "deduplicated")
    literals = dict(zip(aggregates, map(to_double_literal, values), strict=True))
    for name in job.mode_columns:
        (mode,) = connection.execute(
            f"SELECT {name} FROM deduplicated WHERE {name} NOT NULL "
            "GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT 1"
        ).fetchone()
        literals[name] = f"'{mode}'"
    replacements = ", ".join(f"coalesce({name}, {literals[name]}) AS {name}" for name in literals)
    connection.execute(
        f"CREATE TEMP VIEW imputed AS SELECT * REPLACE ({replacements}) FROM deduplicated"
    )


def run_main_job(job, output_path):
    config = {"preserve_insertion_order": False, "temp_directory": f"{output_path}.tmp"}
    connection = duckdb.connect(config=config)
    create_deduplicated_table(connection, job)
    create_imputed_view(connection, job)
    aggregates = [f"quantile_cont({name}, [0.25, 0.75])" for name in job.iqr_columns]
    quartiles = fetch_row(connection, aggregates, "imputed")
    iqr_condition = " AND ".join(
        build_between_condition(name, q1 - 1.5 * (q3 - q1), q3 + 1.5 * (q3 - q1))
        for name, (q1, q3) in zip(job.iqr_columns, quartiles, strict=True)
    )
    aggregates = [f"[avg({name}), stddev_pop({name})]" for name in job.zscore_columns]
    moments = fetch_row(connection, aggregates, f"imputed WHERE {iqr_condition}")
    zscore_condition = " AND ".join(
        build_between_condition(name, mean - 3 * std, mean + 3 * std)
        for name, (mean, std) in zip(job.zscore_columns, moments, strict=True)
    )
    query = f"FROM imputed WHERE {iqr_condition} AND {zscore_condition}"
    options = "FORMAT csv" if output_path.endswith(".csv") else "FORMAT parquet, COMPRESSION zstd"
    connection.execute(f"COPY ({query}) TO '{output_path}' ({options})")


if __name__ == "__main__":
    run_main_job(*parse_arguments())
