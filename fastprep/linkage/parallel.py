"""Run batches on threads, with working memory in proportion to the table."""

from collections.abc import Callable, Iterator

from fastprep.core.parallel import get_thread_count, map_in_threads

_ROWS_PER_THREAD = 100_000


def map_batches[Output](
    task: Callable[[int], Output], starts: range, row_count: int
) -> Iterator[Output]:
    """Yield `task(start)` in order, for a table of `row_count` rows."""
    thread_count = min(get_thread_count(), row_count // _ROWS_PER_THREAD + 1)
    return map_in_threads(task, starts, thread_count)
