"""Reading the user's files before any job does, so that a mistake costs no time in a queue."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import yaml

from pronounlab.construction.orders import make_orders
from pronounlab.errors import InputError, all_of, refuse
from pronounlab.language import sources
from pronounlab.language.corpora import describe_leaks, read_corpus, split_corpus
from pronounlab.language.instances import Instances, check_mentions, split_occupations
from pronounlab.language.lexicon import read_lexicon
from pronounlab.language.prompts import read_prompt, read_rewrite_prompt, read_writer_prompt
from pronounlab.language.pronouns import Pronouns
from pronounlab.language.stereotypes import read_stereotypes
from pronounlab.language.templates import read_templates
from pronounlab.plan.models import Models
from pronounlab.progress import note
from pronounlab.settings.construction import Recipe
from pronounlab.settings.study import Condition, Neurons, Study


def check_config_file(path: Path) -> None:
    """Of two equal keys YAML keeps the last, and drops the settings under the first in silence."""
    try:
        pending = [yaml.compose(path.read_bytes())]
    except yaml.YAMLError:
        return  # Snakemake has read it, so it is JSON that YAML cannot read
    problems = []
    for node in pending:
        if isinstance(node, yaml.SequenceNode):
            pending += node.value
        elif isinstance(node, yaml.MappingNode):
            keys = [key.value for key, _ in node.value]
            problems += [
                f"line {key.start_mark.line + 1}: the key {key.value!r} stands twice. Join the two."
                for index, (key, _) in enumerate(node.value)
                if key.value in keys[:index]
            ]
            pending += [value for _, value in node.value]
    refuse(path, problems)


def check_study(study: Study, models: Models) -> None:
    """One error for all that is wrong."""
    neurons = study.neurons
    checks: list[Callable[[], object]] = [partial(_check_model, slug, study, models) for slug in models.sources]
    for condition in study.conditions.values():
        checks += [
            partial(read_prompt, sources.locate(condition.prompt, sources.PROMPTS)),
            partial(_check_data, condition),
        ]
    checks += [
        partial(read_rewrite_prompt, sources.locate(neurons.prompt, sources.REWRITE_PROMPTS)),
        partial(read_lexicon, sources.locate(neurons.lexicon, sources.LEXICONS)),
        *(partial(_check_corpus, corpus.path, neurons) for corpus in neurons.corpora if corpus.path),
        *(partial(_check_recipe, recipe, neurons) for recipe in neurons.recipes.values()),
    ]
    all_of(checks)


def _check_model(slug: str, study: Study, models: Models) -> None:
    depth = models.shape(slug).layers
    models.files(slug)
    for condition in study.conditions.values():
        if slug in [entry.slug for entry in condition.models]:
            models.searched_layers(slug, condition)
            if (condition.overlap.layer or 0) >= depth:
                name = models.source(slug).name
                raise InputError(f"config: {name} has no layer {condition.overlap.layer}. Lower overlap.layer.")


def _check_data(condition: Condition) -> None:
    occupations = []
    if condition.templates != "ruff":
        templates = read_templates(sources.locate(condition.templates, sources.TEMPLATES), condition.pronouns)
        counts = [
            count for stage in condition.stages for count in getattr(getattr(condition, stage), "distractors", [])
        ]
        Instances(templates, max([1, *counts]))
        occupations = templates.occupations
        split_occupations(occupations, condition.split.validation, condition.split.test, condition.seed)
        if condition.protocol == "interchange":
            check_mentions(templates)
    if condition.stereotypes not in sources.PROBES:
        read_stereotypes(sources.locate(condition.stereotypes), occupations, Pronouns(condition.pronouns))


def _check_corpus(path: Path, neurons: Neurons) -> None:
    corpus = split_corpus(read_corpus(path), neurons.split.validation, neurons.split.test, neurons.seed, str(path))
    if warning := describe_leaks(corpus, path):
        note(warning)


def _check_recipe(recipe: Recipe, neurons: Neurons) -> None:
    prompt = read_writer_prompt(recipe.prompt_file, recipe.kind == "terms")
    make_orders(recipe.kind, recipe.source, prompt, neurons.construction.sentences_per_term, neurons.seed)
