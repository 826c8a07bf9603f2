"""Keep the C allocator from returning the memory of each task to the operating system."""

import numpy as np

_MAX_ADAPTIVE_BYTES = (32 << 20) - (1 << 16)
"""glibc does not adapt to a larger block."""


def retain_freed_memory(partition_bytes: int) -> None:
    """Let each thread reuse up to twice `partition_bytes` of freed memory without page faults.

    glibc trims a heap once its free space exceeds twice the largest block freed so far (see
    M_MMAP_THRESHOLD in mallopt(3)). The block below is never written, so it takes no memory.
    """
    np.empty(min(partition_bytes, _MAX_ADAPTIVE_BYTES), np.uint8)
