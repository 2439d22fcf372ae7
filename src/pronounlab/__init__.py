"""How a language model chooses pronouns and gendered words. Names not exported here are internal."""

from pronounlab.locations import WORKFLOW

__all__ = ["WORKFLOW"]
