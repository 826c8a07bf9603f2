"""Reading and writing: the only code that touches users' files."""
