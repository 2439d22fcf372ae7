"""This experiment finds a subspace for each mechanism (Trinley et al., Tables 1 to 4)."""
