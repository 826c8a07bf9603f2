"""Passes the secret key of `Mask` from a public call to the step, outside any recipe or state."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from fastprep.errors import UsageError

ENVIRONMENT_VARIABLE = "FASTPREP_MASK_KEY"
_MIN_KEY_BYTES = 16
_KEY_ADVICE = (
    f"Set the environment variable {ENVIRONMENT_VARIABLE}, or pass mask_key= in Python. "
    f"`openssl rand -hex 32` generates a key."
)

type MaskKey = str | bytes

_call_key = ContextVar[MaskKey | None]("mask_key", default=None)


@contextmanager
def use_mask_key(key: MaskKey | None) -> Iterator[None]:
    """Make `get_mask_key` return `key` in this block."""
    token = _call_key.set(key)
    try:
        yield
    finally:
        _call_key.reset(token)


def get_mask_key() -> MaskKey | None:
    """Return the `mask_key` of the current call or, if it has none, that of the environment."""
    key = _call_key.get()
    return os.environ.get(ENVIRONMENT_VARIABLE) if key is None else key


def encode_mask_key(key: MaskKey | None) -> bytes:
    """Return `key` as bytes. Raise if it is absent, or short enough to be brute-forced."""
    if key is None:
        raise UsageError(
            t"Mask(method='hash') needs a secret key. {_KEY_ADVICE}", code="mask_key_required"
        )
    key_bytes = key.encode(errors="surrogateescape") if isinstance(key, str) else key
    if not isinstance(key_bytes, bytes) or len(key_bytes) < _MIN_KEY_BYTES:
        raise UsageError(
            t"The mask key must be a string of at least {_MIN_KEY_BYTES} bytes. {_KEY_ADVICE}",
            code="invalid_mask_key",
        )
    return key_bytes
