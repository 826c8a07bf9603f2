"""Local and remote files: discovery, reading, scratch directories and error translation."""
