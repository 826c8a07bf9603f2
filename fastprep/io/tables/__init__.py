"""Reads and loads transactional tables: Delta Lake, PostgreSQL, SQLite and DuckDB."""
