"""Selects an output's file format from `output_format` or the file extension."""

from fastprep.errors import UsageError, suggest_choices
from fastprep.io.formats import FORMATS, TEXT_FORMATS, infer_format
from fastprep.io.write.formats.base import FileFormat
from fastprep.io.write.formats.excel import ExcelFormat
from fastprep.io.write.formats.ipc import IpcFormat
from fastprep.io.write.formats.parquet import ParquetFormat
from fastprep.io.write.formats.text import CsvFormat, JsonFormat, JsonLinesFormat

_FORMAT_CLASSES: dict[str, type[FileFormat]] = {
    "csv": CsvFormat,
    "tsv": CsvFormat,
    "parquet": ParquetFormat,
    "jsonl": JsonLinesFormat,
    "json": JsonFormat,
    "ipc": IpcFormat,
    "excel": ExcelFormat,
}


def select_format(path: str, requested: str | None, default: str | None) -> FileFormat:
    """Return the `requested` format (`csv`, `csv.gz`), else that of `path`, else `default`."""
    name, compression = infer_format(path.rstrip("/"))
    if requested is not None:
        name = requested.lower()
        if name not in _FORMAT_CLASSES:
            name, requested_compression = infer_format(f"a.{requested}")
            compression = requested_compression or compression
        if name is None:
            hint = suggest_choices(requested, _FORMAT_CLASSES)
            raise UsageError(t"There is no format {requested!r}. {hint}", code="unknown_format")
    elif name == "excel" and not path.rstrip("/").lower().endswith(".xlsx"):
        raise UsageError(
            t"Workbooks are written only as .xlsx. Rename {path}.", code="unsupported_format"
        )
    if (name := name or default) is None:
        raise UsageError(
            t"The extension of {path} doesn't identify a format. End it in .parquet, .csv, .tsv, "
            t".jsonl, .json, .arrow or .xlsx, or in / for a directory of Parquet files.",
            code="unknown_format",
        )
    if compression and name not in TEXT_FORMATS:
        raise UsageError(
            t"Only CSV, TSV and JSON are written with {compression}. Rename {path}.",
            code="unsupported_format",
        )
    suffix = next(suffix for suffix, format_name in FORMATS.items() if format_name == name)
    return _FORMAT_CLASSES[name](suffix + {"gzip": ".gz", "zstd": ".zst", None: ""}[compression])
