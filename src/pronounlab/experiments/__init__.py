"""Each experiment has a folder here, with its settings, jobs, figures and claims."""
