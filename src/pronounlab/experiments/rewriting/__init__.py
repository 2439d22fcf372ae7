"""Steering rewrites by masking neurons (You et al., section 3.3)."""
