"""A user's task, as a table of pairs."""
