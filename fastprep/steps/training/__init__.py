"""Steps that apply only to training rows."""
