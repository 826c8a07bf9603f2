"""Seeded input files, generated on first use and cached.

The cache is `benchmarks/data`, or the directory in `FASTPREP_BENCHMARK_DATA`. File names include
the generator's parameters. Delete the cache after changing a generator.
"""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl

BLOCK_ROW_COUNT = 1_000_000
DUPLICATE_FRACTION = 0.02
NULL_FRACTIONS = {"age": 0.10, "income": 0.05, "score": 0.03, "region": 0.04, "plan": 0.02}
REGIONS = ["north", "south", "east", "west", "central", "coast", "islands", "highlands"]
PLANS = ["basic", "plus", "premium", "family"]


def get_data_directory() -> Path:
    default_directory = Path(__file__).parent / "data"
    directory = Path(os.environ.get("FASTPREP_BENCHMARK_DATA", default_directory)).resolve()
    directory.mkdir(parents=True, exist_ok=True)
    return directory


@contextmanager
def create_output_directory() -> Iterator[Path]:
    """Yield a temporary directory on the same file system as the cached inputs."""
    with tempfile.TemporaryDirectory(dir=get_data_directory()) as directory:
        yield Path(directory)


def get_cached_path(name: str, write: Callable[[Path], object]) -> Path:
    """Return the path of the input `name`, calling `write` to create it on a cache miss."""
    path = get_data_directory() / name
    if not path.exists():
        with create_output_directory() as staging_directory:
            write(staging_directory / name)
            (staging_directory / name).rename(path)
    return path


def insert_nulls(rng: np.random.Generator, values: object, fraction: float = 0.05) -> pl.Series:
    series = pl.Series(values)
    return series.set(pl.Series(rng.random(len(series)) < fraction), None)


def generate_block(offset: int, row_count: int, total_row_count: int) -> pl.DataFrame:
    """Generate `row_count` rows of the main table, starting at row `offset`.

    The main table has 12 columns, with duplicate rows, nulls and outliers.
    """
    rng = np.random.default_rng([0, offset])
    user_count = max(total_row_count // 2, 1)
    columns = {
        "id": np.arange(offset, offset + row_count),
        "account": rng.integers(10_000_000, 99_999_999, row_count),
        "joined": pl.Series(rng.integers(16_000, 20_000, row_count, dtype=np.int32)).cast(pl.Date),
        "region": pl.Series(REGIONS).gather(rng.binomial(len(REGIONS) - 1, 0.4, row_count)),
        "plan": pl.Series(PLANS).gather(rng.choice(4, row_count, p=[0.4, 0.3, 0.2, 0.1])),
        "user": "u" + pl.Series(rng.integers(0, user_count, row_count)).cast(pl.String),
        "age": rng.integers(18, 90, row_count),
        "visits": rng.poisson(12, row_count),
        "income": rng.lognormal(10.6, 0.45, row_count).round(2),
        "score": rng.normal(600, 80, row_count).round(1),
        "balance": (rng.standard_t(6, row_count) * 900).round(2),
        "active": rng.random(row_count) < 0.7,
    }
    for name, fraction in NULL_FRACTIONS.items():
        columns[name] = insert_nulls(rng, columns[name], fraction)
    indices = np.arange(row_count)
    duplicate_indices = rng.choice(row_count, int(row_count * DUPLICATE_FRACTION), replace=False)
    unique_indices = np.setdiff1d(indices, duplicate_indices)
    indices[duplicate_indices] = rng.choice(unique_indices, len(duplicate_indices))
    return pl.DataFrame(columns)[indices]


def generate_blocks(row_count: int) -> Iterator[pl.DataFrame]:
    for offset in range(0, row_count, BLOCK_ROW_COUNT):
        yield generate_block(offset, min(BLOCK_ROW_COUNT, row_count - offset), row_count)


def generate_main_table(row_count: int) -> pl.DataFrame:
    return pl.concat(generate_blocks(row_count), rechunk=True)


def write_csv_blocks(path: Path, blocks: Iterator[pl.DataFrame], **dialect: object) -> None:
    with path.open("wb") as file:
        for index, block in enumerate(blocks):
            block.write_csv(file, include_header=index == 0, **dialect)


def get_main_csv(row_count: int) -> Path:
    return get_cached_path(
        f"main-{row_count}.csv", lambda path: write_csv_blocks(path, generate_blocks(row_count))
    )


def get_european_csv(row_count: int) -> Path:
    dialect = {"separator": ";", "decimal_comma": True, "date_format": "%d/%m/%Y"}
    return get_cached_path(
        f"european-{row_count}.csv",
        lambda path: write_csv_blocks(path, generate_blocks(row_count), **dialect),
    )


def get_main_parquet(row_count: int) -> Path:
    return get_cached_path(
        f"main-{row_count}.parquet", lambda path: generate_main_table(row_count).write_parquet(path)
    )


def get_main_ipc(row_count: int) -> Path:
    return get_cached_path(
        f"main-{row_count}.arrow", lambda path: generate_main_table(row_count).lazy().sink_ipc(path)
    )


def get_main_json_lines(row_count: int) -> Path:
    return get_cached_path(
        f"main-{row_count}.jsonl", lambda path: generate_main_table(row_count).write_ndjson(path)
    )


def get_main_csv_files(row_count: int, file_count: int, gzip: bool = False) -> Path:
    """Return a glob for the main table split into `file_count` files of at least 100 rows."""
    suffix, compression = (".csv.gz", "gzip") if gzip else (".csv", "uncompressed")

    def write_files(directory: Path) -> None:
        directory.mkdir()
        rows_per_file = max(-(-row_count // file_count), 100)
        for index, part in enumerate(generate_main_table(row_count).iter_slices(rows_per_file)):
            part.write_csv(directory / f"part-{index:05}{suffix}", compression=compression)

    directory = get_cached_path(f"files-{file_count}-{row_count}-{compression}", write_files)
    return directory / f"*{suffix}"


def get_text_csv(row_count: int, sentence_count: int, sentence_separator: str) -> Path:
    """Return the main table with a quoted `note` column of about 100 characters per sentence."""

    def generate_text_blocks() -> Iterator[pl.DataFrame]:
        rng = np.random.default_rng(0)
        letters = list("etaoinshrdlu")
        words = np.array(["".join(rng.choice(letters, size)) for size in rng.integers(2, 10, 5000)])
        sentences = pl.Series([" ".join(row) + "," for row in rng.choice(words, (20_000, 15))])
        # The indices depend only on the row's values, so duplicate rows remain duplicates.
        sentence_indices = [
            (pl.col("id") * prime + pl.col("account") // prime) % len(sentences)
            for prime in (3, 7, 11, 13, 17, 19, 23, 29)[:sentence_count]
        ]
        parts = [pl.lit(sentences).gather(indices) for indices in sentence_indices]
        for block in generate_blocks(row_count):
            yield block.with_columns(note=pl.concat_str(parts, separator=sentence_separator))

    name = f"text-{sentence_count}-{sentence_separator.encode().hex()}-{row_count}.csv"
    return get_cached_path(name, lambda path: write_csv_blocks(path, generate_text_blocks()))


def generate_float_table(row_count: int, column_count: int, decimals: int = 4) -> pl.DataFrame:
    """Generate normal columns `x0`, `x1`, ... with 2% nulls and 2% duplicate rows."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(column_count, row_count)).round(decimals)
    values[rng.random(values.shape) < 0.02] = np.nan
    indices = np.arange(row_count)
    duplicate_count = int(row_count * DUPLICATE_FRACTION)
    indices[rng.choice(row_count, duplicate_count)] = rng.choice(row_count, duplicate_count)
    columns = {f"x{index}": column for index, column in enumerate(values)}
    return pl.DataFrame(columns, nan_to_null=True)[indices]


def get_float_csv(row_count: int, column_count: int, decimals: int = 4) -> Path:
    return get_cached_path(
        f"floats-{row_count}x{column_count}-{decimals}.csv",
        lambda path: generate_float_table(row_count, column_count, decimals).write_csv(path),
    )


def generate_wide_table(row_count: int, column_count: int) -> pl.DataFrame:
    """Concatenate independent main tables horizontally: `age_0`, ..., `age_1`, ..."""
    tables = []
    for index in range(column_count // 12):
        block = generate_block(index * row_count, row_count, row_count)
        tables.append(block.select(pl.all().name.suffix(f"_{index}")))
    return pl.concat(tables, how="horizontal")


def get_wide_csv(row_count: int) -> Path:
    return get_cached_path(
        f"wide-{row_count}x60.csv", lambda path: generate_wide_table(row_count, 60).write_csv(path)
    )


def get_wide_parquet(row_count: int) -> Path:
    return get_cached_path(
        f"wide-{row_count}x36.parquet",
        lambda path: generate_wide_table(row_count, 36).write_parquet(path),
    )


def get_numeric_strings_parquet(row_count: int) -> Path:
    """Return 16 String columns that contain floats."""
    return get_cached_path(
        f"numeric-strings-{row_count}.parquet",
        lambda path: generate_float_table(row_count, 16).cast(pl.String).write_parquet(path),
    )


def generate_text_table(row_count: int) -> pl.DataFrame:
    """Generate unnormalized strings: `town` and `tags` repeat, and `note` is unique."""
    rng = np.random.default_rng(0)
    tag_names = ["blue", "green", "large", "red", "sale", "small"]
    towns = pl.Series([f" {'NEW' if index % 2 else 'Old'}  Town {index} " for index in range(2000)])
    tag_lists = pl.Series(
        [",".join(rng.choice(tag_names, 1 + index % 3, replace=False)) for index in range(200)]
    )
    return pl.DataFrame(
        {
            "town": towns.gather((rng.zipf(1.3, row_count) - 1) % len(towns)),
            "tags": tag_lists.gather(rng.integers(0, len(tag_lists), row_count)),
            "note": "Order  " + pl.Series(rng.permutation(row_count)).cast(pl.String),
        }
    )


def get_text_parquet(row_count: int) -> Path:
    return get_cached_path(
        f"text-{row_count}.parquet", lambda path: generate_text_table(row_count).write_parquet(path)
    )


def get_sensor_parquet(row_count: int) -> Path:
    """Return readings of 500 sensors with 10% nulls, in arrival order instead of time order."""

    def write_file(path: Path) -> None:
        rng = np.random.default_rng(0)
        arrival_order = np.argsort(np.arange(row_count) + rng.normal(0, 2000, row_count))
        columns = {
            "sensor": rng.integers(0, 500, row_count),
            "time": pl.Series(1_700_000_000_000 + arrival_order * 250).cast(pl.Datetime("ms")),
            "temperature": insert_nulls(rng, rng.normal(20, 5, row_count).round(2), 0.1),
            "pressure": insert_nulls(rng, rng.normal(1013, 9, row_count).round(1), 0.1),
        }
        pl.DataFrame(columns).write_parquet(path)

    return get_cached_path(f"sensors-{row_count}.parquet", write_file)
