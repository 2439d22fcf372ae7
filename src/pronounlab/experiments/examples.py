"""What the report's worked examples share. Each is one fixed, built-in sentence, chosen before any answer is seen."""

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
    """The nurse has the study's first pronoun, and the patient its second."""
    task = next(task for task in templates.tasks if (task.occupation, task.case) == ("nurse", "NOM"))
    return Instance(task, 0, templates.pronouns[0], 7, templates.pronouns[1])


def query(model: LoadedModel, prompt: Prompt, passage: Passage, span: str | None = None) -> Query:
    return encode(model, [prompt.ask(passage)], span)[0]


def answer(model: LoadedModel, own: Query, options: Sequence[str]) -> str:
    return spell(score(model, [own])[0], options)


@torch.no_grad()
def swapped(
    model: LoadedModel, base: Query, source: Query, layer: int, swap: Intervention, options: Sequence[str]
) -> str:
    engine = FastEngine(RecordedPairs(model, [base], [source], [layer]), layer)
    return spell(evaluate(engine, np.arange(1), swap)[0], options)


def spell(scores: np.ndarray, options: Sequence[str]) -> str:
    """The likeliest first."""
    ranked = sorted(zip(probabilities(scores), options, strict=True), reverse=True)
    return ", ".join(f"{option} {share:.0%}" for share, option in ranked)


def example(base: str, change: str, before: str, after: str, source: str = "") -> pd.DataFrame:
    return pd.DataFrame([{"base": base, "source": source, "change": change, "before": before, "after": after}])
