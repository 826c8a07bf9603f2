"""Reads Parquet files by row group, with Polars or pyarrow."""
