"""Reads JSON Lines files and JSON arrays of records."""
