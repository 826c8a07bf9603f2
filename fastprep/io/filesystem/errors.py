"""Translates operating system errors into `MachineError`s that name a remedy."""

import errno
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from fastprep.errors import MachineError
from fastprep.messages import Option

_OS_ERROR_NUMBER = re.compile(r"\(os error (\d+)\)")
_FREE_SPACE = t"Free some space, or put the output and {Option('temp_dir')} on a larger disk"
_REMEDIES = {
    errno.ENOSPC: t"The disk is full. {_FREE_SPACE}",
    errno.EDQUOT: t"The disk quota is exhausted. {_FREE_SPACE}",
    errno.EFBIG: t"Raise the file size limit (ulimit -f), or use a disk with more space",
    errno.EMFILE: t"Raise the limit on open files (ulimit -n)",
    errno.EACCES: t"Check the directory's permissions, or choose another directory",
    errno.EROFS: t"Choose a writable directory",
    errno.EPIPE: t"The program that reads the output has exited; check it",
}


@contextmanager
def translate_os_errors(action: str) -> Iterator[None]:
    """Raise `MachineError` for an I/O error. `action` is a phrase such as "writing out.csv"."""
    try:
        yield
    except BaseException as error:
        # Polars exposes the error number only in its message, sometimes that of a panic.
        polars = sys.modules.get("polars.exceptions")
        is_polars_error = polars and isinstance(error, polars.PolarsError | polars.PanicException)
        if isinstance(error, OSError) or (is_polars_error and _OS_ERROR_NUMBER.search(str(error))):
            raise create_machine_error(error, action) from error
        raise


def create_machine_error(error: BaseException, action: str) -> MachineError:
    match = _OS_ERROR_NUMBER.search(str(error))
    error_number = getattr(error, "errno", None) or (int(match[1]) if match else 0)
    cause = os.strerror(error_number) if error_number else str(error).rstrip(".")
    remedy = _REMEDIES.get(error_number, t"Check the disk or the network")
    return MachineError(
        t"{cause} while {action}. {remedy}, and run again.", code="io_error", errno=error_number
    )
