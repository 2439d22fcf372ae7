"""The verdicts on all experiments' claims."""
