"""The gender-neuron experiments (You et al.)."""
