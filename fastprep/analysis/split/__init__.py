"""Assignment of rows to training, validation and test sets."""
