"""Read delimited text: infer its layout, split it at row boundaries, and parse the rows."""

from fastprep.io.read.csv.file import DelimitedFile, open_delimited_file

__all__ = ["DelimitedFile", "open_delimited_file"]
