"""The pronoun-fidelity task of Trinley et al.

Read the modules in this order: `templates` (RUFF's sentences), `instances` (passages made of them), `designs` (which
source and label go with a base) and `pairs` (their texts).
"""
