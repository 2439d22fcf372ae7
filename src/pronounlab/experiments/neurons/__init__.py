"""Finding gender neurons (You et al., sections 3.1 and 3.2)."""
