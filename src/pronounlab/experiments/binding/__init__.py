"""How a model finds the pronoun of the person who is asked about: by the noun, or by the order of mention."""
