"""Everyday file jobs in fastprep and in hand-written Polars: `python -m benchmarks.suite`."""
