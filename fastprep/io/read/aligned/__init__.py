"""Whitespace-separated and fixed-width text, converted to delimited text as it is read."""
