"""Translates the errors of format libraries into DataError."""

from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from fastprep.errors import DataError, FastprepError
from fastprep.io.filesystem.errors import translate_os_errors
from fastprep.io.filesystem.files import InputFile
from fastprep.messages import Option


@contextmanager
def translate_decode_errors(file: InputFile, name: str, format_name: str) -> Iterator[None]:
    """Raise DataError for a corrupt file, and MachineError for a disk or network failure."""
    with translate_os_errors(f"reading {name}"):
        try:
            yield
        except FastprepError, MemoryError:
            raise
        except (Exception, pl.exceptions.PanicException) as error:
            if getattr(error, "errno", None):
                raise
            file.check_unchanged()
            raise build_decode_error(name, error, format_name) from error


def build_decode_error(
    file: str | None, error: BaseException, format_name: str = "a table"
) -> DataError:
    cause = str(error).strip().partition("\n")[0].rstrip(".")[:200]
    return DataError(
        t"{file or 'The input'} cannot be read as {format_name}: {cause}. If it is damaged or "
        t"truncated, get it again; if it has another format, set {Option('format')}.",
        code="decode_failed",
        file=file,
    )
