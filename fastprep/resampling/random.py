"""Random numbers that depend only on a seed and a row index, so blocks are independent."""

import numpy as np


def draw_uniform(seed: tuple[int, ...], start: int, stop: int) -> np.ndarray:
    """Return elements `start` to `stop` of the uniform sequence in [0, 1) for `seed`."""
    bit_generator = np.random.PCG64([part % 2**64 for part in seed]).advance(start)
    return np.random.Generator(bit_generator).random(stop - start)
