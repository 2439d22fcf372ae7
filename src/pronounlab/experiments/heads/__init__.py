"""The attention heads of each route (Trinley et al., section 6)."""
