"""Benchmarks against other tools. Run `python -m benchmarks.NAME` from the project root."""
