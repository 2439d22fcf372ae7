"""What the gender neurons do to pronoun fidelity."""
