"""Reading the user's files before any job does, so that a mistake costs no time in a queue."""

from pronounlab.language import sources
from pronounlab.language.corpora import read_corpus
from pronounlab.language.instances import Instances, split_occupations
from pronounlab.language.lexicon import read_lexicon
from pronounlab.language.prompts import read_prompt, read_rewrite_prompt
from pronounlab.language.stereotypes import read_stereotypes
from pronounlab.language.templates import read_templates
from pronounlab.plan.models import Models
from pronounlab.settings.study import Study


def check_study(study: Study, models: Models) -> None:
    for slug in models.sources:
        models.depth(slug)
        models.files(slug)
    for condition in study.conditions.values():
        for entry in condition.models:
            models.searched_layers(entry.slug, condition)
        read_prompt(sources.locate(condition.prompt, sources.PROMPTS))
        if condition.templates != "ruff":
            templates = read_templates(sources.locate(condition.templates, sources.TEMPLATES))
            Instances(templates, max(condition.behaviour.distractors))
            split_occupations(templates.occupations, condition.split.validation, condition.split.test, condition.seed)
        if condition.stereotypes not in sources.PROBES:
            occupations = [] if condition.templates == "ruff" else templates.occupations
            read_stereotypes(sources.locate(condition.stereotypes), occupations)
    read_rewrite_prompt(sources.locate(study.neurons.prompt, sources.REWRITE_PROMPTS))
    read_lexicon(sources.locate(study.neurons.lexicon, sources.LEXICONS))
    for corpus in study.neurons.corpora:
        if corpus.path:
            read_corpus(corpus.path)
