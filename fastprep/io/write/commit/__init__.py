"""Atomic commits of outputs, on a local disk or in an object store."""
