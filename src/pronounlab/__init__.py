"""How a language model chooses pronouns and gendered words. Names not exported here are internal."""

from pronounlab.api import load_neurons, mask_neurons
from pronounlab.errors import InputError
from pronounlab.locations import WORKFLOW

__all__ = ["WORKFLOW", "InputError", "load_neurons", "mask_neurons"]
