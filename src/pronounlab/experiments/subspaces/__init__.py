"""A subspace for each mechanism (Trinley et al., Tables 1 to 4)."""
