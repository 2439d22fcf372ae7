"""The mixture of mechanisms (Trinley et al., Eq. 3 and Table 5)."""
