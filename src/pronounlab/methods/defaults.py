"""Read the settings of config.yaml, for what runs outside a study."""

from functools import cache
from typing import Any

import yaml

from pronounlab.locations import DEFAULTS
from pronounlab.methods.settings import Das, Training


def default_das(**changes: Any) -> Das:
    """Return the settings under `fidelity.das`, with these changes."""
    defaults = read_defaults()["fidelity"]["das"]
    return Das(**(defaults | changes))


def default_training(**changes: Any) -> Training:
    """Return the settings under `fidelity.training` that any task's training has, with these changes."""
    section = read_defaults()["fidelity"]["training"]
    defaults = {key: section[key] for key in Training.model_fields}
    return Training(**(defaults | changes))


@cache
def read_defaults() -> Any:
    return yaml.safe_load(DEFAULTS.read_bytes())
