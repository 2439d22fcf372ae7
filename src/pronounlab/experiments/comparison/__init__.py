"""This experiment sets each model against a reference model, on the same rows."""
