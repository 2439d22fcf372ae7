"""Between the papers: what masking a label's gender neurons does to pronoun fidelity and to the stereotypes."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from functools import partial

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

Mask = Callable[[], AbstractContextManager[None]]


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
    ours, random = map(read_frame, job.input.neurons)
    labels = read_labels(job.input.neurons[0])
    masks = {label: (partial(without, model, ours, label), partial(without, model, random, label)) for label in labels}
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
    """The two tables. `masks` has, for each label, the mask of its neurons and that of as many random ones."""

    def observe() -> tuple[pd.DataFrame, pd.DataFrame]:
        return answer(model, prompt, instances), probe(probe_name, model, prompt, templates)

    unmasked, accuracy, stereotypes = observe(), [], []
    for label in track(masks, "masks"):
        runs = [unmasked]
        for mask in masks[label]:
            with mask():
                runs.append(observe())
        answers, tables = zip(*runs, strict=True)
        accuracy += [{"masked": label} | row for row in compare_accuracy(answers, prompt.pronouns, seed)]
        stereotypes += [{"masked": label} | row for row in compare_stereotypes(tables, prompt.pronouns, seed)]
    return pd.DataFrame(accuracy), pd.DataFrame(stereotypes)


def compare_accuracy(runs: tuple[pd.DataFrame, ...], pronouns: Pronouns, seed: int) -> list[dict[str, object]]:
    """`runs` are the answers unmasked, masked, and masked at random."""
    return [
        row | _contrast("accuracy", [run.prediction[part.index] == part.g for run in runs], part.occupation, seed)
        for row, part in groups(runs[0], pronouns)
    ]


def compare_stereotypes(runs: tuple[pd.DataFrame, ...], pronouns: Pronouns, seed: int) -> list[dict[str, object]]:
    """For each pronoun, its mean probability, and the share of the occupations whose stereotype it is."""
    unmasked, masked, random = runs
    return [
        {"pronoun": name}
        | _contrast("probability", [run[f"p_{name}"] for run in runs], unmasked.occupation, seed)
        | {
            f"{kind}share": (run.pronoun == name).mean()
            for kind, run in zip(("unmasked_", "", "random_"), runs, strict=True)
        }
        | {
            "changed": (masked.pronoun != unmasked.pronoun).mean(),
            "random_changed": (random.pronoun != unmasked.pronoun).mean(),
        }
        for name in pronouns.names
    ]


def _contrast(name: str, values: list[pd.Series], occupations: pd.Series, seed: int) -> dict[str, object]:
    """`delta` is against no mask, and `effect` against the random one."""
    bootstrap = Bootstrap(occupations, seed)
    unmasked, masked, random = values
    delta, effect = (
        bootstrap.difference(masked, other)
        if name == "accuracy"
        else bootstrap.estimate(bootstrap.mean(masked - other))
        for other in (unmasked, random)
    )
    means = {name: masked.mean(), f"unmasked_{name}": unmasked.mean(), f"random_{name}": random.mean()}
    return means | delta.named("delta") | effect.named("effect")
