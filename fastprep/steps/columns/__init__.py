"""Steps that select, drop and rename columns."""
