"""Run the batches of a neighbor search in parallel, with BLAS limited to one thread."""

import functools
import threading
from collections.abc import Callable, Sequence

lazy from threadpoolctl import ThreadpoolController

from fastprep.core.parallel import map_in_threads


class _BlasThreadLimiter:
    """Limit BLAS to one thread: a thread per batch is faster for small matrix products.

    The limit is process-wide, so only the last concurrent search restores it.
    """

    def __init__(self) -> None:
        self._lock, self._entry_count = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._entry_count:
                self._limit = _get_blas_controller().limit(limits=1)
            self._entry_count += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._entry_count -= 1
            if not self._entry_count:
                self._limit.restore_original_limits()


one_blas_thread = _BlasThreadLimiter()


def run_in_threads[Item](task: Callable[[Item], None], items: Sequence[Item]) -> None:
    with one_blas_thread:
        list(map_in_threads(task, items))


@functools.cache
def _get_blas_controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
