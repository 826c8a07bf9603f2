"""A fixed workload that measures the machine's current speed.

It uses only the standard library: a workload that used Polars or fastprep's thread pool would slow
down along with them, and so hide the regression.
"""

import random
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

from fastprep.core.parallel import get_core_count

_MAX_THREAD_COUNT = 16
_TASKS_PER_THREAD = 6


class Calibration:
    """A workload that uses every core, as a job does."""

    def __init__(self) -> None:
        draw_uniform = random.Random(0).random
        self._text = "".join(
            f"{index},{draw_uniform() * 1e4:.2f}\n" for index in range(20_000)
        ).encode()
        self._thread_count = min(get_core_count(), _MAX_THREAD_COUNT)
        self.measure_seconds()  # Warm-up

    def measure_seconds(self) -> float:
        """Return the time for a fixed number of tasks, which is shorter with more cores."""
        start_time = time.perf_counter()
        with ThreadPoolExecutor(self._thread_count) as pool:
            list(pool.map(self._run_task, range(_TASKS_PER_THREAD * self._thread_count)))
        return (time.perf_counter() - start_time) / self._thread_count

    def _run_task(self, _: int) -> None:
        zlib.decompress(zlib.compress(self._text, 1))
        b"".join([self._text] * 24)  # A memory copy that releases the GIL.
        sum(map(len, self._text[:50_000].split(b",")))
