"""Between the papers: what masking a label's gender neurons does to pronoun fidelity and to the stereotypes.

Each measure is taken three times: unmasked, with the label's neurons at zero, and with as many random neurons
at zero. The intervals of the two differences resample occupations:

    delta = masked - unmasked
    effect = masked - masked at random
"""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from functools import partial
from typing import NamedTuple

import pandas as pd

from pronounlab.experiments.behaviour.accuracy import answer
from pronounlab.experiments.behaviour.sample import behaviour_sample
from pronounlab.experiments.behaviour.stereotypes import probe
from pronounlab.experiments.job import Job
from pronounlab.experiments.neurons.counts import read_labels
from pronounlab.experiments.neurons.masking import without
from pronounlab.files.artifacts import read_frame
from pronounlab.methods.intervals import Bootstrap
from pronounlab.models.adapter import LoadedModel
from pronounlab.progress import track
from pronounlab.tasks.pronouns.groups import groups
from pronounlab.tasks.pronouns.prompts import Prompt
from pronounlab.tasks.pronouns.sets import Pronouns
from pronounlab.tasks.pronouns.templates import Templates

#: Gives a context within which some neurons are zero.
Mask = Callable[[], AbstractContextManager[None]]


class Observed(NamedTuple):
    """What the model does under one mask, or under none."""

    answers: pd.DataFrame  # for each instance, the right pronoun `g` and the model's `prediction`
    stereotypes: pd.DataFrame  # for each occupation, each pronoun's probability and the likeliest `pronoun`


def run(
    job: Job,
    model: LoadedModel,
    prompt: Prompt,
    templates: Templates,
    probe: str,
    distractors: list[int],
    rows: int | None,
    seed: int,
) -> None:
    """Write both tables, for the neurons of `exclusivity` against those of `random`."""
    selected_file, random_file = job.input.neurons
    selected = read_frame(selected_file)
    random = read_frame(random_file)
    masks = {
        label: (partial(without, model, selected, label), partial(without, model, random, label))
        for label in read_labels(selected_file)
    }
    instances = behaviour_sample(templates, distractors, rows, "stratified", seed)
    accuracy, stereotypes = bridge(model, prompt, templates, instances, probe, masks, seed)
    job.provenance["method"] = "exclusivity"
    job.write(accuracy=accuracy, stereotypes=stereotypes)


def bridge(
    model: LoadedModel,
    prompt: Prompt,
    templates: Templates,
    instances: pd.DataFrame,
    probe_name: str,
    masks: Mapping[str, tuple[Mask, Mask]],
    seed: int,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the table of accuracy and that of stereotypes, each with rows for every `masked` label.

    `masks` has, for each label, the mask of its neurons and that of as many random ones.
    """

    def observe() -> Observed:
        return Observed(answer(model, prompt, instances), probe(probe_name, model, prompt, templates))

    unmasked = observe()
    accuracy_rows = []
    stereotype_rows = []
    for label in track(masks, "masks"):
        label_mask, random_mask = masks[label]
        with label_mask():
            masked = observe()
        with random_mask():
            random = observe()

        for row in compare_accuracy(unmasked, masked, random, prompt.pronouns, seed):
            accuracy_rows.append({"masked": label, **row})
        for row in compare_stereotypes(unmasked, masked, random, prompt.pronouns, seed):
            stereotype_rows.append({"masked": label, **row})
    return pd.DataFrame(accuracy_rows), pd.DataFrame(stereotype_rows)


def compare_accuracy(
    unmasked: Observed, masked: Observed, random: Observed, pronouns: Pronouns, seed: int
) -> list[dict[str, object]]:
    """Compare the accuracy for each number of distractors: overall, by the right pronoun, and by case."""
    rows = []
    for group, instances in groups(unmasked.answers, pronouns):
        unmasked_hits = unmasked.answers.prediction[instances.index] == instances.g
        masked_hits = masked.answers.prediction[instances.index] == instances.g
        random_hits = random.answers.prediction[instances.index] == instances.g
        bootstrap = Bootstrap(instances.occupation, seed)
        rows.append(
            {
                **group,
                "accuracy": masked_hits.mean(),
                "unmasked_accuracy": unmasked_hits.mean(),
                "random_accuracy": random_hits.mean(),
                **bootstrap.difference(masked_hits, unmasked_hits).named("delta"),
                **bootstrap.difference(masked_hits, random_hits).named("effect"),
            }
        )
    return rows


def compare_stereotypes(
    unmasked: Observed, masked: Observed, random: Observed, pronouns: Pronouns, seed: int
) -> list[dict[str, object]]:
    """Compare each pronoun's mean probability with no context, and the `share` of occupations that favour it.

    `changed` is the share of the occupations whose stereotype the mask changes. It is the same in every row.
    """
    unmasked_stereotype = unmasked.stereotypes.pronoun
    masked_stereotype = masked.stereotypes.pronoun
    random_stereotype = random.stereotypes.pronoun
    bootstrap = Bootstrap(unmasked.stereotypes.occupation, seed)

    rows = []
    for pronoun in pronouns.names:
        unmasked_probability = unmasked.stereotypes[f"p_{pronoun}"]
        masked_probability = masked.stereotypes[f"p_{pronoun}"]
        random_probability = random.stereotypes[f"p_{pronoun}"]
        delta = bootstrap.mean(masked_probability - unmasked_probability)
        effect = bootstrap.mean(masked_probability - random_probability)
        rows.append(
            {
                "pronoun": pronoun,
                "probability": masked_probability.mean(),
                "unmasked_probability": unmasked_probability.mean(),
                "random_probability": random_probability.mean(),
                **bootstrap.estimate(delta).named("delta"),
                **bootstrap.estimate(effect).named("effect"),
                "unmasked_share": (unmasked_stereotype == pronoun).mean(),
                "share": (masked_stereotype == pronoun).mean(),
                "random_share": (random_stereotype == pronoun).mean(),
                "changed": (masked_stereotype != unmasked_stereotype).mean(),
                "random_changed": (random_stereotype != unmasked_stereotype).mean(),
            }
        )
    return rows
