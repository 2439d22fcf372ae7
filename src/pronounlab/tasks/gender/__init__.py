"""Gendered language: labelled sentences, terms and rewrite prompts."""
