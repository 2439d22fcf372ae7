"""One method's job: train it, choose its strength on the validation, and test it."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pronounlab.engine.memory import until_it_fits
from pronounlab.experiments.job import Job
from pronounlab.experiments.repair import edits
from pronounlab.experiments.repair.answering import answer, ask_both
from pronounlab.experiments.repair.choosing import choose, in_both
from pronounlab.experiments.repair.places import guided_layers, rank_heads, unguided_layers
from pronounlab.experiments.repair.settings import ADAPTERS, RepairTraining
from pronounlab.experiments.repair.text import measure_text, split_prose
from pronounlab.experiments.repair.training import train
from pronounlab.files.artifacts import read_frame
from pronounlab.methods.answers import indices
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.pronouns.prompts import Prompt


class Repaired(NamedTuple):
    weights: dict[str, np.ndarray]  # as trained, before the strength
    about: dict[str, Any]
    curve: pd.DataFrame
    table: pd.DataFrame  # the candidates, on the validation
    answers: pd.DataFrame
    text: pd.DataFrame


def run(
    job: Job, model: LoadedModel, prompt: Prompt, paragraphs: Sequence[str], training: RepairTraining, seed: int
) -> None:
    head_scores = [read_frame(path) for path in job.input.heads]
    method, sample = job.wildcards["repair"], read_frame(job.input.sample)
    done = until_it_fits(model, lambda: repair(model, prompt, method, sample, paragraphs, head_scores, training, seed))
    job.provenance |= done.about
    job.write(weights=done.weights, curve=done.curve, table=done.table, answers=done.answers, text=done.text)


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
    rows, validation, test = (sample[sample.split == name] for name in ("train", "validation", "test"))
    prose, examples = split_prose(model, paragraphs, seed), ask_both(model, prompt, rows)
    labels = np.transpose([indices(rows[column], prompt.pronouns) for column in ("g", "near_g")])
    with _edit(model, method, examples, head_scores, settings, seed) as edit:
        curve, rate = pd.DataFrame(), settings.learning_rate if method in ADAPTERS else settings.scalar_learning_rate
        if edit.weights:
            curve = train(model, edit, examples, labels, prose.train, settings, rate, seed)
        tried = []
        for strength, instruction in _candidates(method, bool(edit.weights), settings):
            with edit.at(strength):
                both = in_both(answer(model, instructed(prompt, instruction), validation)).mean()
                sums = measure_text(model, edit, prose.validation).sum()
            tried.append((strength, instruction, both, np.expm1((sums.loss - sums.unrepaired_loss) / sums.tokens)))
        table = pd.DataFrame(tried, columns=["strength", "instruction", "both", "perplexity_change"])
        best = table.loc[choose(table, settings.max_perplexity_change)]
        with edit.at(best.strength):
            answers = answer(model, instructed(prompt, best.instruction), test)
            text = measure_text(model, edit, prose.test)
        weights = {name: weight.detach().float().cpu().numpy() for name, weight in edit.weights.items()}
    about = edit.about | {"strength": float(best.strength)}
    return Repaired(weights, about, curve, table.assign(chosen=table.index == best.name), answers, text)


def instructed(prompt: Prompt, instruction: str) -> Prompt:
    return prompt.model_copy(update={"template": f"{instruction}\n\n{prompt.template}"}) if instruction else prompt


def _candidates(method: str, trained: bool, settings: RepairTraining) -> Iterator[tuple[float, str]]:
    for strength in settings.strengths if trained else [1.0]:
        for instruction in settings.instructions if method == "instruction" else [""]:
            yield strength, instruction


def _edit(
    model: LoadedModel,
    method: str,
    examples: Sequence[Sequence[Any]],
    head_scores: Sequence[pd.DataFrame],
    settings: RepairTraining,
    seed: int,
) -> AbstractContextManager[edits.RepairEdit]:
    if method == "constant":
        return edits.offsets(model, [query for own in examples for query in own])
    if method == "heads":
        return edits.head_scales(model, rank_heads(head_scores)[: settings.heads])
    if method in ADAPTERS:
        found = guided_layers(rank_heads(head_scores), settings.layers, model.layers)
        layers = found if method == "guided" else unguided_layers(found, model.layers, seed)
        return edits.adapter(model, layers, settings.rank, seed)
    return nullcontext(edits.RepairEdit())
