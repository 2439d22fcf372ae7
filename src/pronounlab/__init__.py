"""How a language model chooses pronouns and gendered words. Names not exported here are internal."""

from pronounlab.api import Rotation, load_neurons, load_rotation, load_table, mask_neurons
from pronounlab.errors import InputError
from pronounlab.locations import WORKFLOW

__all__ = ["WORKFLOW", "InputError", "Rotation", "load_neurons", "load_rotation", "load_table", "mask_neurons"]
