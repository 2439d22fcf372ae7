"""The labels of a corpus's sentences."""

GENDERS = ("masculine", "feminine", "neutral")
SPLITS = ("train", "validation", "test")
