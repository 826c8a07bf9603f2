"""Split input files on the workers, because that can require reading or decompressing them."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, groupby

from fastprep.engine.memory.store import SPILL_SUFFIX, PartitionStore
from fastprep.engine.scheduling.dask_scheduler import DaskScheduler
from fastprep.engine.scheduling.dask_serialization import Serializer, StoredPickle
from fastprep.io.filesystem.files import LocalFile
from fastprep.io.read.deferred_split import DeferredSplit
from fastprep.io.read.fragment import Fragment, Split

_MAX_DESCRIPTOR_BYTES = 4096
_MIN_BYTES_PER_DESCRIPTOR_BYTE = 64
"""A split whose pickle exceeds both limits holds its rows, instead of describing a byte range."""
_MAX_FILES_PER_ITEM = 256


def plan_splits_on_workers(
    cluster: DaskScheduler, fragments: Iterable[Fragment], size: int, exact: bool
) -> Iterator[Iterable[Split]]:
    """Implements `SplitPlanner`. A split that holds decoded rows is left in scratch."""
    task = partial(_plan_splits, cluster.serializer, cluster.store, size, exact)
    for is_frame, group in groupby(fragments, lambda fragment: fragment.file is None):
        if is_frame:
            yield from (fragment.iter_splits(size, exact) for fragment in group)
        else:
            yield from chain.from_iterable(cluster.map(task, _batch_files(cluster, group, size)))


def _batch_files(
    cluster: DaskScheduler, fragments: Iterable[Fragment], max_bytes: int
) -> Iterator[list[Fragment]]:
    batch: list[Fragment] = []
    batch_bytes = 0
    for fragment in fragments:
        assert fragment.file is not None
        if isinstance(fragment.file, LocalFile) and fragment.file.path != fragment.name:
            cluster.share_file(fragment.file)  # The copy of a pipe or a database table
        batch.append(fragment)
        batch_bytes += fragment.file.size
        if batch_bytes >= max_bytes or len(batch) == _MAX_FILES_PER_ITEM:
            yield batch
            batch, batch_bytes = [], 0
    if batch:
        yield batch


def _plan_splits(
    serializer: Serializer,
    store: PartitionStore,
    size: int,
    exact: bool,
    fragments: Sequence[Fragment],
) -> list[list[Split]]:
    def store_if_large(split: Split) -> Split:
        data = serializer.dump_value(split)
        if len(data) <= max(_MAX_DESCRIPTOR_BYTES, split.size // _MIN_BYTES_PER_DESCRIPTOR_BYTE):
            return split
        store.add_spilled_bytes(len(data))
        stored_split = serializer.write_pickle(data, SPILL_SUFFIX)
        return DeferredSplit(partial(_iter_stored_split, serializer, stored_split), split.size)

    return [list(map(store_if_large, fragment.iter_splits(size, exact))) for fragment in fragments]


def _iter_stored_split(serializer: Serializer, stored_split: StoredPickle) -> Iterator[Split]:
    yield serializer.load_value(serializer.read_pickle(stored_split))
