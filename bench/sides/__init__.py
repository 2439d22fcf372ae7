"""Each module is one tool. It has `load`, and a function for each workload that it runs."""
