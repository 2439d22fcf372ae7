"""The methods that serve any task: subspaces, patching, controls, intervals and verdicts."""
