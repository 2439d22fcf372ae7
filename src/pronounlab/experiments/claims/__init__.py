"""These jobs give the verdicts on all experiments' claims."""
