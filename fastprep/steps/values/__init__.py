"""Steps that change values."""
