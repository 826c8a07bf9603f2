"""Finds the input files that `bad_files: reject` leaves out of a run."""

from collections.abc import Callable, Sequence

from fastprep.engine.operators.prepare import validate_table
from fastprep.errors import DataError
from fastprep.io.read.open import FileSelection
from fastprep.io.rejected_files import AllFilesRejectedError, RejectedFile
from fastprep.io.source import Source
from fastprep.runtime.job import Job

# These say nothing about the file's integrity. `bad_values` decides the first.
_NOT_DAMAGE = ("invalid_value", "input_changed", "empty_input")


def open_readable_files(
    job: Job, file_names: Sequence[str], open_source: Callable[[FileSelection], Source]
) -> Source:
    """Return a source of the files that can be read to their end.

    Every file is read once before the run. If all are damaged, the first one's error is raised.
    """

    def validate_files(names: Sequence[str]) -> None:
        job.run(open_source(FileSelection(frozenset(names))), validate_table)

    def find_errors(names: Sequence[str]) -> dict[str, DataError]:
        """Bisect `names`, so that a few damaged files among many cost few scans."""
        try:
            validate_files(names)
        except DataError as error:
            if len(names) == 1:
                return {} if error.code in _NOT_DAMAGE else {names[0]: error}
            if error.code == "no_shared_columns":  # Such a file is valid by itself.
                name = str(error.fields["file"])
                return {name: error} | find_errors([other for other in names if other != name])
            middle = len(names) // 2
            return find_errors(names[:middle]) | find_errors(names[middle:])
        return {}

    errors: dict[str, DataError] = {}
    names = list(dict.fromkeys(file_names))
    # Removing one file can reveal that another shares no column with the rest.
    while new_errors := find_errors(names):
        errors |= new_errors
        names = [name for name in names if name not in errors]
        if not names:
            break
    job.runner.store.clear()
    for error in errors.values():
        job.redact_error(error)
    rejected = [RejectedFile(name, error.code, error.message) for name, error in errors.items()]
    if not names:
        all_rejected = AllFilesRejectedError(rejected[0].reason)
        all_rejected.rejected_files = rejected
        raise all_rejected
    return open_source(FileSelection(frozenset(names), rejected))
