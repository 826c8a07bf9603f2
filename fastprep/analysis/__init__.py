"""Profiling, drift detection and train/test splitting."""
