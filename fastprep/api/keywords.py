"""The types that the overloads of the public calls share."""

from collections.abc import Sequence

from fastprep.io.filesystem.discovery import PathLike
from fastprep.runtime.keywords import Keywords
lazy from fastprep.io.write.modes import Mode, NewColumns

type Paths = PathLike | Sequence[PathLike]


class ModeKeywords(Keywords, total=False):
    mode: Mode | None


class OutputKeywords(ModeKeywords, total=False):
    partition_by: str | Sequence[str]
    output_format: str | None
    output_table: str | None
    key: str | Sequence[str]
    order_by: str | Sequence[str]
    new_columns: NewColumns


class CleanKeywords(OutputKeywords, total=False):
    changes: PathLike | bool | None
    report: PathLike | None
    samples: bool
    max_rejected: float | str | None


class TrainKeywords(CleanKeywords, total=False):
    save_fitted: PathLike | None
    keep_fitted: bool
