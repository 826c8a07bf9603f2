"""Resampling algorithms. They operate on NumPy arrays, not on tables."""
