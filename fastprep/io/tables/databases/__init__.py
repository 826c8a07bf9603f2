"""The SQL databases: one load algorithm in `base`, and one module for each dialect."""
