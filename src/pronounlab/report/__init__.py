"""The final tables and figures, their LaTeX, and the report. Nothing here knows an experiment by name."""
