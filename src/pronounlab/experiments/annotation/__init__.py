"""Sheets for people to judge corpora and rewrites by (You et al., Tables 2 and 4, Appendix E)."""
