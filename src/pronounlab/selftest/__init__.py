"""Each kind of model job on random weights, held to plain transformers, and timed."""
