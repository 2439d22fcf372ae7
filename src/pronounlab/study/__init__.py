"""A study as a whole: its config, its plan, and what is stale. Nothing here imports torch."""
