"""Coalesces small files into one parser call, since each call has a fixed cost."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

from fastprep.io.read.fragment import Split


class FileExtent(NamedTuple):
    """One file's row and line counts within a coalesced split, if all its rows are valid."""

    row_count: int
    line_count: int


class CoalescableSplit(ABC):
    """A split that may be a whole file."""

    @property
    @abstractmethod
    def coalesce_key(self) -> object:
        """A key that is equal for splits that can be coalesced, or None if this one cannot."""

    @abstractmethod
    def coalesce(self, later: Sequence[Any]) -> tuple[Split, list[FileExtent]]:
        """Return one split for this and the `later` splits, and the extent of each within it."""
