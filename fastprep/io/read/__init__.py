"""Opens any input as a `Source`. The module for a format loads on first use."""

lazy from fastprep.io.read.open import open_source
lazy from fastprep.io.read.options import ReadOptions
lazy from fastprep.io.read.record import RecordReader

__all__ = ["ReadOptions", "RecordReader", "open_source"]
