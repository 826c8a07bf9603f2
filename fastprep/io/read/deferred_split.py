"""Defers the decompression of a whole file from the driver to the worker that parses it."""

from collections.abc import Callable, Iterator, Mapping
from itertools import islice

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.io.read.fragment import ColumnReadSpec, RawBatch, Split


@frozen_dataclass
class DeferredSplit:
    """A compressed file that is expected to fit one split of `size` bytes."""

    iter_splits: Callable[[], Iterator[Split]]
    """Decompresses the file and yields its exact splits. It must be picklable."""
    size: int

    def resolve(self) -> Split:
        """Return the file's only split. If it has more or none, the result requests a rescan."""
        splits = list(islice(self.iter_splits(), 2))
        return splits[0] if len(splits) == 1 else _InvalidSplit(self.size)

    def load(self, columns: Mapping[str, ColumnReadSpec]) -> RawBatch:
        return self.resolve().load(columns)


@frozen_dataclass
class _InvalidSplit:
    size: int

    def load(self, columns: Mapping[str, ColumnReadSpec]) -> RawBatch:
        return RawBatch(None)
