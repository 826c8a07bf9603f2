"""Writes tables and text atomically: a run publishes all its outputs whole, or none of them."""

from fastprep.io.write.outputs import Outputs, write_text
from fastprep.io.write.writers import EncodedPartition, TableWriter, TextWriter

__all__ = ["EncodedPartition", "Outputs", "TableWriter", "TextWriter", "write_text"]
