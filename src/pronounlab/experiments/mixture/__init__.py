"""This experiment fits a mixture of the mechanisms to a model's answers (Trinley et al., Eq. 3 and Table 5)."""
