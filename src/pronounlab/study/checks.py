"""Reading the user's files before any job does, so that a mistake costs no time in a queue."""

from functools import partial
from itertools import chain
from pathlib import Path

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.reader import ReaderError

from pronounlab.errors import InputError, all_of
from pronounlab.experiments.declaration import Check
from pronounlab.models.catalogue import NO_NEURONS
from pronounlab.study.config import Condition, Study
from pronounlab.study.models import Models
from pronounlab.study.registry import EXPERIMENTS
from pronounlab.tasks import sources
from pronounlab.tasks.pronouns.instances import Instances, check_mentions, split_occupations
from pronounlab.tasks.pronouns.readers import read_prompt, read_stereotypes, read_templates
from pronounlab.tasks.pronouns.sets import Pronouns


def check_config_file(path: Path) -> None:
    """Of two equal keys Snakemake keeps the last, and drops the settings under the first in silence."""
    try:
        YAML(typ="safe", pure=True).load(path)
    except DuplicateKeyError as error:
        key = str(error.problem).split('"')[1]
        raise InputError(
            f"{path}: line {error.problem_mark.line + 1}: the key {key!r} stands twice. Join the two."
        ) from None
    except ReaderError:
        raise InputError(f"{path}: Snakemake reads only UTF-8. Save the file as that.") from None
    except YAMLError:
        pass  # Snakemake has read it, so it is JSON that YAML cannot read


def check_study(study: Study, models: Models) -> None:
    """One error for all that is wrong."""
    checks: list[Check] = [partial(_check_model, slug, study, models) for slug in models.sources]
    for condition in study.conditions.values():
        checks += [
            partial(read_prompt, sources.locate(condition.prompt, sources.PROMPTS)),
            partial(_check_data, condition),
        ]
    for experiment in EXPERIMENTS.values():
        parts = study.settings_of(experiment.part)
        checks += chain(*map(experiment.check, parts))
    all_of(checks)


def _check_model(slug: str, study: Study, models: Models) -> None:
    depth = models.shape(slug).layers
    models.files(slug)
    if models.shape(slug).experts and slug in [entry.slug for entry in study.neurons.models]:
        raise InputError(f"config: {models.source(slug).name} is {NO_NEURONS}. Take it out of neurons.models.")
    for condition in study.conditions.values():
        if slug in [entry.slug for entry in condition.models]:
            models.searched_layers(slug, condition)
            given = {f"mixture.layers.{name}": layer for name, layer in condition.mixture.layers.given.items()}
            for key, layer in (given | {"overlap.layer": condition.overlap.layer or 0}).items():
                if layer >= depth:
                    raise InputError(f"config: {models.source(slug).name} has no layer {layer}. Lower {key}.")


def _check_data(condition: Condition) -> None:
    occupations = []
    if condition.templates != "ruff":
        templates = read_templates(sources.locate(condition.templates, sources.TEMPLATES), condition.pronouns)
        counts = [
            count for stage in condition.stages for count in getattr(getattr(condition, stage, None), "distractors", [])
        ]
        Instances(templates, max([1, *counts]))
        occupations = templates.occupations
        split_occupations(occupations, condition.split.validation, condition.split.test, condition.seed)
        if condition.protocol == "interchange":
            check_mentions(templates)
    if condition.stereotypes not in sources.PROBES:
        read_stereotypes(sources.locate(condition.stereotypes), occupations, Pronouns(condition.pronouns))
