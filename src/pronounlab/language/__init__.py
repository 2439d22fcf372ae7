"""Pronouns, templates, instances, prompts, corpora and the lexicon."""
