"""Column statistics and data-quality findings for a table."""
