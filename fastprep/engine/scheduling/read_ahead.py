"""Decode large compressed or transcoded files on threads of their own, ahead of the tasks."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import repeat

from fastprep.engine.memory.budget import Budget
lazy from fastprep.io.read.fragment import Fragment, Split

_TASK_THREADS_PER_DECODER = 6
"""Decompressing text is about this much faster than parsing, cleaning and writing it."""
_MAX_BUFFERED_SPLIT_COUNT = 32
_MAX_COMPRESSION_RATIO = 32
"""A file this much smaller than a partition is usually decompressed by its task."""


def plan_splits_ahead(
    budget: Budget, fragments: Iterable[Fragment], size: int, exact: bool
) -> Iterator[Iterable[Split]]:
    """Implements `SplitPlanner`. A stream is sequential, so only separate files overlap."""
    decoder_count, split_count = math.ceil(budget.threads / _TASK_THREADS_PER_DECODER), 1
    if decoder_count > 1:
        split_count = budget.result_bytes // 8 // (decoder_count * size)
        split_count = min(max(split_count, 1), _MAX_BUFFERED_SPLIT_COUNT)
    pending: deque[tuple[Iterable[Split], ThreadPoolExecutor | None]] = deque()

    def stop_decoder() -> None:
        if decoder := pending.popleft()[1]:
            decoder.shutdown(cancel_futures=True)

    try:
        for fragment in fragments:
            pending.append(_start_decoder(fragment, size, exact, split_count))
            if len(pending) == decoder_count:
                yield pending[0][0]
                stop_decoder()
        while pending:
            yield pending[0][0]
            stop_decoder()
    finally:
        while pending:
            stop_decoder()


def _start_decoder(
    fragment: Fragment, size: int, exact: bool, split_count: int
) -> tuple[Iterable[Split], ThreadPoolExecutor | None]:
    """Return the splits, and the thread that buffers `split_count` of them, if one is needed."""
    splits, file = fragment.iter_splits(size, exact), fragment.file
    if not (fragment.is_sequential and file and file.size * _MAX_COMPRESSION_RATIO >= size):
        return splits, None
    decoder = ThreadPoolExecutor(1, "fastprep-decoder")
    results = decoder.map(partial(next, splits), repeat(None), buffersize=split_count)
    return iter(partial(next, results), None), decoder
