"""One folder for each experiment, with its settings, jobs, figures and claims."""
