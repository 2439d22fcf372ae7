"""This experiment records what a model answers with no intervention (Trinley et al., Tables 8 and 9)."""
