"""The job of one method of repair: train it, choose its strength on the validation, and test it.

none          leaves the model and the prompt as they are
instruction   puts an instruction before the prompt
constant      learns an offset for each pronoun
heads         learns a scale on each of the top heads
guided        learns a low-rank adapter on the layers of the top heads
unguided      learns the same adapter on as many other layers
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pronounlab.engine.devices import until_it_fits
from pronounlab.engine.tokens import Query
from pronounlab.experiments.job import Job
from pronounlab.experiments.repair import edits
from pronounlab.experiments.repair.answering import answer, ask_both
from pronounlab.experiments.repair.choosing import choose, in_both
from pronounlab.experiments.repair.places import guided_layers, rank_heads, unguided_layers
from pronounlab.experiments.repair.settings import ADAPTERS, RepairTraining
from pronounlab.experiments.repair.text import Paragraph, measure_text, split_prose
from pronounlab.experiments.repair.training import train
from pronounlab.files.artifacts import read_frame
from pronounlab.methods.answers import indices
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.pronouns.prompts import Prompt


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
    method = job.wildcards["repair"]
    sample = read_frame(job.input.sample)
    head_scores = [read_frame(path) for path in job.input.heads]

    def attempt() -> Repaired:
        return repair(model, prompt, method, sample, paragraphs, head_scores, training, seed)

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
    model: LoadedModel,
    prompt: Prompt,
    method: str,
    sample: pd.DataFrame,
    paragraphs: Sequence[str],
    head_scores: Sequence[pd.DataFrame],
    settings: RepairTraining,
    seed: int,
) -> Repaired:
    """Train, choose and test one method, each on its split of the `sample` and of the `paragraphs`.

    Afterwards the model is as it was.
    """
    training = sample[sample.split == "train"]
    validation = sample[sample.split == "validation"]
    test = sample[sample.split == "test"]
    prose = split_prose(model, paragraphs, seed)

    examples = ask_both(model, prompt, training)
    far_labels = indices(training.g, prompt.pronouns)
    near_labels = indices(training.near_g, prompt.pronouns)
    labels = np.transpose([far_labels, near_labels])

    with _untrained_edit(model, method, examples, head_scores, settings, seed) as edit:
        curve = pd.DataFrame()
        if edit.weights:
            learning_rate = settings.learning_rate if method in ADAPTERS else settings.scalar_learning_rate
            curve = train(model, edit, examples, labels, prose.train, settings, learning_rate, seed)

        candidates = _try_candidates(model, prompt, method, edit, validation, prose.validation, settings)
        best_index = choose(candidates, settings.max_perplexity_change)
        best = candidates.loc[best_index]

        with edit.at_strength(best.strength):
            answers = answer(model, instructed(prompt, best.instruction), test)
            text = measure_text(model, edit, prose.test)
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
    model: LoadedModel,
    method: str,
    examples: Sequence[Sequence[Query]],
    head_scores: Sequence[pd.DataFrame],
    settings: RepairTraining,
    seed: int,
) -> AbstractContextManager[edits.RepairEdit]:
    """Return the context in which the model has the method's edit. `none` and `instruction` get an empty one."""
    if method == "constant":
        return edits.offsets(model, [query for example in examples for query in example])
    if method == "heads":
        return edits.head_scales(model, rank_heads(head_scores)[: settings.heads])
    if method in ADAPTERS:
        guided = guided_layers(rank_heads(head_scores), count=settings.layers, depth=model.layers)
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
    perplexity_change = exp(mean loss with the edit - mean loss without it) - 1
    """
    strengths = settings.strengths if edit.weights else [1.0]
    instructions = settings.instructions if method == "instruction" else [""]
    rows = []
    for strength, instruction in product(strengths, instructions):
        with edit.at_strength(strength):
            answers = answer(model, instructed(prompt, instruction), instances)
            sums = measure_text(model, edit, paragraphs).sum()
        perplexity_change = np.expm1((sums.loss - sums.unrepaired_loss) / sums.tokens)
        rows.append((strength, instruction, in_both(answers).mean(), perplexity_change))
    return pd.DataFrame(rows, columns=["strength", "instruction", "both", "perplexity_change"])
