"""Planning: from steps to rounds of statistics, and from stages to per-partition programs."""
