"""Having a model write a corpus (You et al., section 4)."""
