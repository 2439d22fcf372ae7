"""The pronoun-fidelity experiments (Trinley et al.)."""
