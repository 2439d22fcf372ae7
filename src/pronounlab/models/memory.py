"""What a model and its passes hold, from its shape alone. The engine and a job's request both go by this."""

HELD_VECTORS = 20
HELD_MATRICES = 12


SIZES = {"float32": 4, "bfloat16": 2}  # bytes
