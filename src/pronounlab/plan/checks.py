"""Reading the user's files before any job does, so that a mistake costs no time in a queue."""

from pathlib import Path

import yaml

from pronounlab.construction.orders import make_orders
from pronounlab.errors import InputError, refuse
from pronounlab.language import sources
from pronounlab.language.corpora import read_corpus, split_corpus
from pronounlab.language.instances import Instances, split_occupations
from pronounlab.language.lexicon import read_lexicon
from pronounlab.language.prompts import read_prompt, read_rewrite_prompt, read_writer_prompt
from pronounlab.language.pronouns import Pronouns
from pronounlab.language.stereotypes import read_stereotypes
from pronounlab.language.templates import read_templates
from pronounlab.plan.models import Models
from pronounlab.settings.study import Study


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
    for slug in models.sources:
        models.shape(slug)
        models.files(slug)
    for condition in study.conditions.values():
        for entry in condition.models:
            models.searched_layers(entry.slug, condition)
            if (condition.overlap.layer or 0) >= models.shape(entry.slug).layers:
                raise InputError(f"config: {entry.name} has no layer {condition.overlap.layer}. Lower overlap.layer.")
        read_prompt(sources.locate(condition.prompt, sources.PROMPTS))
        if condition.templates != "ruff":
            templates = read_templates(sources.locate(condition.templates, sources.TEMPLATES), condition.pronouns)
            Instances(
                templates,
                max(max(stage.distractors) for stage in (condition.behaviour, condition.mixture, condition.heads)),
            )
            split_occupations(templates.occupations, condition.split.validation, condition.split.test, condition.seed)
        if condition.stereotypes not in sources.PROBES:
            occupations = [] if condition.templates == "ruff" else templates.occupations
            read_stereotypes(sources.locate(condition.stereotypes), occupations, Pronouns(condition.pronouns))
    read_rewrite_prompt(sources.locate(study.neurons.prompt, sources.REWRITE_PROMPTS))
    read_lexicon(sources.locate(study.neurons.lexicon, sources.LEXICONS))
    for corpus in study.neurons.corpora:
        if corpus.path:
            split, seed = study.neurons.split, study.neurons.seed
            split_corpus(read_corpus(corpus.path), split.validation, split.test, seed, str(corpus.path))
    for recipe in study.neurons.recipes.values():
        prompt = read_writer_prompt(recipe.prompt_file, recipe.kind == "terms")
        make_orders(
            recipe.kind, recipe.source, prompt, study.neurons.construction.sentences_per_term, study.neurons.seed
        )
