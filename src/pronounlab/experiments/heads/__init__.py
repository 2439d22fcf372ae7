"""This experiment finds the attention heads of each copying route (Trinley et al., section 6)."""
