"""Converts pandas, Arrow and record inputs to Polars, and results back to those types."""
