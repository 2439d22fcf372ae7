"""The settings of config.yaml, for what runs outside a study."""

from functools import cache
from typing import Any

import yaml

from pronounlab.locations import DEFAULTS
from pronounlab.methods.settings import Das, Training


def default_das(**changes: Any) -> Das:
    return Das(**read_defaults()["fidelity"]["das"] | changes)


def default_training(**changes: Any) -> Training:
    own = read_defaults()["fidelity"]["training"]
    return Training(**{key: own[key] for key in Training.model_fields} | changes)


@cache
def read_defaults() -> Any:
    return yaml.safe_load(DEFAULTS.read_bytes())
