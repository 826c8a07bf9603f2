"""The record of a damaged input file that a run left out."""

from collections.abc import Sequence

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.errors import DataError
from fastprep.messages import Message


@frozen_dataclass
class RejectedFile:
    """A file that `bad_files: reject` left out. None of its rows is counted in the report."""

    file: str
    code: str
    """The code of the error that reading it raised."""
    reason: str

    def build_notice(self) -> Message:
        return Message(
            t"Rejected the file {self.file} ({self.code}). {self.reason}", code="file_rejected"
        )


class AllFilesRejectedError(DataError):
    """Every input file is damaged. The message and the code are those of the first file."""

    rejected_files: Sequence[RejectedFile] = ()
