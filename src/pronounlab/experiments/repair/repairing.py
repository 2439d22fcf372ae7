"""The job of one trial of a method of repair: train it, choose its strength on the validation, and test it.

none          leaves the model and the prompt as they are
instruction   puts an instruction before the prompt
constant      learns an offset for each pronoun
heads         learns a scale on each of the top heads
guided        learns a low-rank adapter on the layers that hold the pointer
unguided      learns the same adapter on as many other layers

An adapter has a trial for each seed, which decides its first weights, the order of its examples, and the layers of
`unguided`.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pronounlab.engine.devices import until_it_fits
from pronounlab.experiments.job import Job
from pronounlab.experiments.repair import edits
from pronounlab.experiments.repair.answering import answer, ask_both
from pronounlab.experiments.repair.choosing import choose, in_both
from pronounlab.experiments.repair.places import guided_layers, rank_across_routes, unguided_layers
from pronounlab.experiments.repair.settings import ADAPTERS, UNSEEN, RepairTraining, read_trial_name
from pronounlab.experiments.repair.text import Paragraph, measure_text, split_prose
from pronounlab.experiments.repair.training import encode_examples, train
from pronounlab.files.artifacts import read_frame
from pronounlab.models.adapter import LoadedModel
from pronounlab.progress import track
from pronounlab.tasks.pronouns.prompts import Prompt


class Material(NamedTuple):
    """What a trial learns from, and is measured on."""

    training: pd.DataFrame  # a row for each question
    sample: pd.DataFrame  # the instances of the validation and the test
    paragraphs: Sequence[str]  # of ordinary text
    guides: Sequence[pd.DataFrame]  # each route's head scores for `heads`, and the binding curves for an adapter


class Repaired(NamedTuple):
    """What one method learnt, and how it did."""

    weights: dict[str, np.ndarray]  # as trained, before the strength
    metadata: dict[str, Any]  # what it takes to use the weights, with the chosen strength
    curve: pd.DataFrame  # the losses at each step of training
    candidates: pd.DataFrame  # each strength or instruction, on the validation
    answers: pd.DataFrame  # to the test instances
    text: pd.DataFrame  # the losses on the test paragraphs


def run(
    job: Job, model: LoadedModel, prompt: Prompt, paragraphs: Sequence[str], training: RepairTraining, seed: int
) -> None:
    material = Material(
        training=read_frame(job.input.training),
        sample=read_frame(job.input.sample),
        paragraphs=paragraphs,
        guides=[read_frame(path) for path in job.input.guides],
    )

    def attempt() -> Repaired:
        return repair(model, prompt, job.wildcards["repair"], material, training, seed)

    repaired = until_it_fits(model, attempt)
    job.provenance |= repaired.metadata
    job.write(
        weights=repaired.weights,
        curve=repaired.curve,
        table=repaired.candidates,
        answers=repaired.answers,
        text=repaired.text,
    )


def repair(
    model: LoadedModel, prompt: Prompt, trial: str, material: Material, settings: RepairTraining, seed: int
) -> Repaired:
    """Train, choose and test one trial, each on its split of the material. Afterwards the model is as it was."""
    method, repeat = read_trial_name(trial)
    trial_seed = seed + repeat - 1
    validation = material.sample[material.sample.split == "validation"]
    test = material.sample[material.sample.split == "test"]
    prose = split_prose(model, material.paragraphs, settings.measured_paragraphs, seed)

    with _untrained_edit(model, prompt, method, material, settings, trial_seed) as edit:
        curve = pd.DataFrame()
        if edit.weights:
            examples = encode_examples(model, prompt, material.training)
            learning_rate = settings.learning_rate if method in ADAPTERS else settings.scalar_learning_rate
            curve = train(model, edit, examples, prose.train, settings, learning_rate, trial_seed)

        candidates = _try_candidates(model, prompt, method, edit, validation, prose.validation, settings)
        best_index = choose(candidates, settings.max_perplexity_change)
        best = candidates.loc[best_index]

        with edit.at_strength(best.strength):
            answers = answer(model, instructed(prompt, best.instruction), test)
        text = measure_text(model, edit, prose.test, [best.strength])
        weights = {name: weight.detach().float().cpu().numpy() for name, weight in edit.weights.items()}

    return Repaired(
        weights=weights,
        metadata=edit.metadata | {"strength": float(best.strength)},
        curve=curve,
        candidates=candidates.assign(chosen=candidates.index == best_index),
        answers=answers,
        text=text,
    )


def instructed(prompt: Prompt, instruction: str) -> Prompt:
    """Put the instruction, unless it is empty, before the prompt."""
    if not instruction:
        return prompt
    return prompt.model_copy(update={"template": f"{instruction}\n\n{prompt.template}"})


def _untrained_edit(
    model: LoadedModel, prompt: Prompt, method: str, material: Material, settings: RepairTraining, seed: int
) -> AbstractContextManager[edits.RepairEdit]:
    """Return the context in which the model has the method's edit. `none` and `instruction` get an empty one."""
    if method == "constant":
        validation = material.sample.query(f"split == 'validation' and test_set != '{UNSEEN}'")
        return edits.offsets(model, [query for pair in ask_both(model, prompt, validation) for query in pair])
    if method == "heads":
        return edits.head_scales(model, rank_across_routes(material.guides)[: settings.heads])
    if method in ADAPTERS:
        guided = guided_layers(material.guides[0], count=settings.layers, depth=model.layers)
        layers = guided if method == "guided" else unguided_layers(guided, model.layers, seed)
        return edits.adapter(model, layers, settings.rank, seed)
    return nullcontext(edits.RepairEdit())


def _try_candidates(
    model: LoadedModel,
    prompt: Prompt,
    method: str,
    edit: edits.RepairEdit,
    instances: pd.DataFrame,
    paragraphs: Sequence[Paragraph],
    settings: RepairTraining,
) -> pd.DataFrame:
    """Measure each strength of a trained edit, or each instruction.

    both = the share of the instances that are right in both orders
    margin = the mean of their margins
    perplexity_change = exp(mean loss with the edit - mean loss without it) - 1
    """
    strengths = settings.strengths if edit.weights else [1.0]
    instructions = settings.instructions if method == "instruction" else [""]
    sums = measure_text(model, edit, paragraphs, strengths).groupby("strength").sum()
    perplexity_changes = np.expm1((sums.loss - sums.unrepaired_loss) / sums.tokens)
    rows = []
    for strength, instruction in track(product(strengths, instructions), "candidates"):
        with edit.at_strength(strength):
            answers = answer(model, instructed(prompt, instruction), instances)
        both = in_both(answers).mean()
        rows.append((strength, instruction, both, answers.margin.mean(), perplexity_changes[strength]))
    return pd.DataFrame(rows, columns=["strength", "instruction", "both", "margin", "perplexity_change"])
