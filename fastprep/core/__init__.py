"""Schemas, expressions, options and array utilities that every layer shares."""
