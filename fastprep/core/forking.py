"""Detect a process that was forked after Polars started its threads, where a query would hang."""

import os
from contextlib import suppress
lazy import re
lazy from pathlib import Path

lazy from fastprep.errors import UsageError

# Name prefixes of the threads that run Polars queries. A forked child has none of them.
_POOL_THREAD_PATTERN = rb"polars-\d|async-executor"

_is_pool_started = False
_is_pool_lost = False


def validate_process() -> None:
    """Raise UsageError if this process inherited a Polars thread pool without its threads."""
    if _is_pool_lost:
        raise UsageError(
            t"This process was forked after its parent used fastprep or Polars, whose threads do "
            t"not survive a fork, so the call would hang. Start workers with the 'spawn' method, "
            t"as in multiprocessing.get_context('spawn'), or fork before any data is processed.",
            code="forked_process",
        )


def register_run() -> None:
    """Validate the process, and record that it uses the Polars thread pool from now on."""
    global _is_pool_started
    validate_process()
    _is_pool_started = True


def _detect_pool() -> None:
    """On Linux, also notice a pool that the caller's own Polars queries started."""
    global _is_pool_started
    for path in () if _is_pool_started else Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):  # The thread may have just exited.
            _is_pool_started |= bool(re.match(_POOL_THREAD_PATTERN, path.read_bytes()))


def _mark_pool_lost() -> None:
    global _is_pool_lost
    _is_pool_lost = _is_pool_started


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_detect_pool, after_in_child=_mark_pool_lost)
