"""The encoders of the output file formats."""
