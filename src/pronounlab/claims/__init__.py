"""Judging the papers' claims by fixed rules, which docs/claims.md states."""
