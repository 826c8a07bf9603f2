"""Schedulers that run tasks on threads or on a Dask cluster."""
