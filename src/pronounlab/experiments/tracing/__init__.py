"""A user's own tasks: maps of effects, heads, and a subspace with its verdict."""
