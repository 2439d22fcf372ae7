"""Subspaces, patching, controls, intervals and verdicts, for any task."""
