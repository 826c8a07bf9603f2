"""Physical operators: the algorithms that run passes over the partitions of a table."""
