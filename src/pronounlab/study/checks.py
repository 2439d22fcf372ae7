"""Reading the user's files before any job does, so that a mistake costs no time in a queue."""

from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import yaml

from pronounlab.errors import InputError, all_of
from pronounlab.experiments.declaration import Check
from pronounlab.models.catalogue import NO_NEURONS
from pronounlab.models.entries import ModelEntry
from pronounlab.models.tokenizer_files import lacks_chat_template
from pronounlab.study.config import MAIN, Condition, Study
from pronounlab.study.models import Models, check_files
from pronounlab.study.registry import EXPERIMENTS
from pronounlab.tasks import sources
from pronounlab.tasks.gender.readers import read_lexicon, read_rewrite_prompt, read_writer_prompt
from pronounlab.tasks.pronouns.authors import locate_prompt
from pronounlab.tasks.pronouns.instances import Instances, check_mentions, split_occupations
from pronounlab.tasks.pronouns.readers import read_prompt, read_stereotypes, read_templates
from pronounlab.tasks.pronouns.sets import Pronouns


def check_config_file(path: Path) -> None:
    """Refuse a file that has a key twice. Snakemake keeps the last, and drops the first's settings in silence."""
    try:
        document = yaml.compose(path.read_bytes(), yaml.SafeLoader)
    except yaml.reader.ReaderError:
        raise InputError(f"{path}: Snakemake reads only UTF-8. Save the file as that.") from None
    except yaml.YAMLError:
        return  # Snakemake has read it, so it is JSON that YAML cannot read.

    key = _find_repeated_key(document)
    if key is not None:
        raise InputError(f"{path}: line {key.start_mark.line + 1}: the key {key.value!r} stands twice. Join the two.")


def _find_repeated_key(document: yaml.Node | None) -> yaml.Node | None:
    """Return the outermost key that stands for the second time in its mapping."""
    pending = deque([document])
    visited = set()  # An alias may lead back to a node that holds it.
    while pending:
        node = pending.popleft()
        if node in visited:
            continue
        visited.add(node)
        if isinstance(node, yaml.SequenceNode):
            pending.extend(node.value)
        elif isinstance(node, yaml.MappingNode):
            earlier_keys = []
            for key, value in node.value:
                if (key.tag, key.value) in earlier_keys:
                    return key
                earlier_keys.append((key.tag, key.value))
                pending.append(value)
    return None


def check_study(study: Study, models: Models) -> None:
    """Check every model, every condition's files, and what each experiment asks for. One error lists all faults."""
    checks: list[Check] = [partial(_check_model, slug, study, models) for slug in models.sources]
    checks += [partial(_check_chat_template, slug, study, models) for slug in models.sources]
    for condition in study.conditions.values():
        checks.append(partial(read_prompt, locate_prompt(condition.prompt)))
        checks.append(partial(_check_data, condition))
    for experiment in EXPERIMENTS.values():
        for settings in study.settings_of(experiment.part):
            checks.extend(experiment.check(settings))
    all_of(checks)


def _check_model(slug: str, study: Study, models: Models) -> None:
    """Refuse a model that lacks its files, or the neurons or layers that the study asks for."""
    name = models.source(slug).name
    shape = models.shape(slug)
    check_files(models.source(slug))
    if shape.experts and _is_listed(slug, study.neurons.models):
        raise InputError(f"config: {name} is {NO_NEURONS}. Take it out of neurons.models.")

    for condition in study.conditions.values():
        if not _is_listed(slug, condition.models):
            continue
        models.searched_layers(slug, condition)  # which refuses a layer that the model lacks
        for key, layer in _given_layers(condition).items():
            if layer >= shape.layers:
                raise InputError(f"config: {name} has no layer {layer}. Lower {key}.")


def _check_chat_template(slug: str, study: Study, models: Models) -> None:
    """Refuse a model that has no chat template, if the study would give it a prompt that needs one."""
    remedies = [remedy for remedy, is_chat in _prompts_for(slug, study) if is_chat]
    entry = models.source(slug)
    if remedies and lacks_chat_template(entry):
        all_remedies = " ".join(dict.fromkeys(remedies))
        raise InputError(f"config: {entry.name} has no chat template, which a prompt needs. {all_remedies}")


def _prompts_for(slug: str, study: Study) -> Iterator[tuple[str, bool]]:
    """Yield two things for each prompt that the model gets: a remedy, and whether it needs a chat template."""
    neurons = study.neurons
    in_neuron_study = _is_listed(slug, neurons.models)
    for name, condition in study.conditions.items():
        is_bridged = in_neuron_study and name == neurons.bridge.condition
        uses_prompt = condition.stages != ["audit"]
        if is_bridged or (uses_prompt and _is_listed(slug, condition.models)):
            key = "fidelity.prompt" if name == MAIN else f"the prompt of the condition {name}"
            yield f"Set {key} to cloze.", read_prompt(locate_prompt(condition.prompt)).chat
    if in_neuron_study:
        labels = read_lexicon(sources.locate(neurons.lexicon, sources.LEXICONS)).labels
        prompt = read_rewrite_prompt(sources.locate(neurons.prompt, sources.REWRITE_PROMPTS), labels)
        yield "Set neurons.prompt to plain.", prompt.chat
    writer = neurons.construction.model
    if writer and writer.slug == slug:
        for recipe in neurons.construction.corpora:
            writer_prompt = read_writer_prompt(recipe.prompt_file, recipe.kind == "terms")
            yield "Name a chat model in neurons.construction.model.", writer_prompt.chat


def _is_listed(slug: str, entries: Sequence[ModelEntry]) -> bool:
    return any(entry.slug == slug for entry in entries)


def _given_layers(condition: Condition) -> dict[str, int]:
    """Return the layers that a condition names in place of searching for them, by their keys."""
    layers = {f"mixture.layers.{mechanism}": layer for mechanism, layer in condition.mixture.layers.given.items()}
    if condition.overlap.layer is not None:
        layers["overlap.layer"] = condition.overlap.layer
    return layers


def _check_data(condition: Condition) -> None:
    """Do with a condition's templates and stereotypes what its jobs will. Each step refuses what will not serve."""
    occupations = []
    if condition.templates != "ruff":  # which may not be downloaded yet
        templates = read_templates(sources.locate(condition.templates, sources.TEMPLATES), condition.pronouns)
        Instances(templates, _most_distractors(condition))
        occupations = templates.occupations
        split_occupations(occupations, condition.split.validation, condition.split.test, condition.seed)
        if condition.protocol == "interchange":
            check_mentions(templates)
    if condition.stereotypes not in sources.PROBES:
        read_stereotypes(sources.locate(condition.stereotypes), occupations, Pronouns(condition.pronouns))


def _most_distractors(condition: Condition) -> int:
    """Return the most distractors that an instance of one of the condition's stages has, and at least one."""
    counts = [1]
    for stage in condition.stages:
        stage_settings = getattr(condition, stage, None)
        counts += getattr(stage_settings, "distractors", [])
    return max(counts)
