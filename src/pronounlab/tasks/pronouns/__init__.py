"""Pronoun fidelity: templates, instances and pairs."""
