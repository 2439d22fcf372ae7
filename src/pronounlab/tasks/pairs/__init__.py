"""A user's task, which is a table of pairs or of sentences with a blank."""
