"""Probabilistic record linkage (Fellegi-Sunter with term frequencies), without labels.

`encoding` normalizes the columns, `blocking` selects candidate pairs, `comparison` assigns their
similarity levels, `training` fits a `model` by expectation maximization, `conflicts` separates
related rows, and `clustering` joins the matches. `deduplication` runs these in order. The package
does not use the engine.
"""
