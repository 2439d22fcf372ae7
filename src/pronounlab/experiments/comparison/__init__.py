"""Each model against a reference model, on the same rows."""
