"""Maps file extensions to formats and compression codecs."""

import os

FORMATS = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".parquet": "parquet",
    ".parq": "parquet",
    ".pq": "parquet",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "json",
    ".arrow": "ipc",
    ".ipc": "ipc",
    ".feather": "ipc",
    ".xlsx": "excel",
    ".xlsm": "excel",
    ".xlsb": "excel",
    ".xls": "excel",
    ".ods": "excel",
}
COMPRESSIONS = {".gz": "gzip", ".gzip": "gzip", ".zst": "zstd", ".zstd": "zstd"}
TEXT_FORMATS = ("csv", "tsv", "jsonl", "json")

SUFFIXES = (
    *FORMATS,
    *(
        suffix + compression_suffix
        for suffix, name in FORMATS.items()
        if name in TEXT_FORMATS
        for compression_suffix in COMPRESSIONS
    ),
)


def infer_format(path: str | os.PathLike[str]) -> tuple[str | None, str | None]:
    """Return the format and the compression. Each is None if the extension does not imply one.

    >>> infer_format("Sales.CSV.gz")
    ('csv', 'gzip')
    """
    stem, suffix = os.path.splitext(os.fspath(path).lower())
    if compression := COMPRESSIONS.get(suffix):
        suffix = os.path.splitext(stem)[1]
    return FORMATS.get(suffix), compression
