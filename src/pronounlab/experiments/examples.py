"""The report's worked examples share these steps. Each example is a fixed sentence, chosen before any answer."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch

from pronounlab.engine.interchange import FastEngine, RecordedPairs, evaluate
from pronounlab.engine.recording import Intervention
from pronounlab.engine.scoring import score
from pronounlab.engine.tokens import Query, encode
from pronounlab.methods.answers import probabilities
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.pronouns.instances import Instance, Passage
from pronounlab.tasks.pronouns.prompts import Prompt
from pronounlab.tasks.pronouns.templates import Templates


def instance(templates: Templates) -> Instance:
    """Return the built-in instance in which the nurse has the study's first pronoun, and the patient its second."""
    task = next(task for task in templates.tasks if task.occupation == "nurse" and task.case == "NOM")
    return Instance(task, introduction=0, g=templates.pronouns[0], distractor=7, r=templates.pronouns[1])


def query(model: LoadedModel, prompt: Prompt, passage: Passage, span: str | None = None) -> Query:
    """Encode the question about one passage. Its site is the `span` of that name, or else the last token."""
    return encode(model, [prompt.ask(passage)], span)[0]


def answer(model: LoadedModel, asked: Query, options: Sequence[str]) -> str:
    """Spell out the model's answer to one query."""
    return spell(score(model, [asked])[0], options)


@torch.no_grad()
def swapped(
    model: LoadedModel, base: Query, source: Query, layer: int, swap: Intervention, options: Sequence[str]
) -> str:
    """Spell out the answer to the base, once `swap` has changed its vector at `layer` by the source's."""
    recorded = RecordedPairs(model, [base], [source], [layer])
    only_row = np.arange(1)
    scores = evaluate(FastEngine(recorded, layer), only_row, swap)
    return spell(scores[0], options)


def spell(scores: np.ndarray, options: Sequence[str]) -> str:
    """Put the options' log-probabilities in words, the likeliest first: "she 70%, he 20%, they 10%"."""
    ranked = sorted(zip(probabilities(scores), options, strict=True), reverse=True)
    return ", ".join(f"{option} {probability:.0%}" for probability, option in ranked)


def example(base: str, change: str, before: str, after: str, source: str = "") -> pd.DataFrame:
    """Return an example's one row: its texts, the `change` that is made, and the answers `before` and `after` it."""
    return pd.DataFrame([{"base": base, "source": source, "change": change, "before": before, "after": after}])
