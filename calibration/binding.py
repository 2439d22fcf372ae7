"""Simulate models whose vectors carry the noun, the mention, the answer or the latest pronoun, on the real design."""

from functools import cache, partial
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from calibration.case import ANALYSIS_SEED, LAYERS, OCCUPATIONS, ONE_HOT, PRONOUNS, Case, judge
from pronounlab.experiments.binding.effects import POSITIONS
from pronounlab.experiments.binding.tables import measure_order
from pronounlab.methods.answers import columns, indices
from pronounlab.methods.sampling import generator
from pronounlab.methods.verdicts import Test
from pronounlab.tasks import sources
from pronounlab.tasks.pronouns.binding import HYPOTHESES, SOURCES, design
from pronounlab.tasks.pronouns.readers import read_templates

ROWS = 180
JUDGED_SOURCES = (HYPOTHESES["order"].source, HYPOTHESES["order"].control)
PATCHED_LAYERS = range(0, LAYERS, 2)
#: What is planted rises and falls as a bell over the layers, with its peak here and this standard deviation.
PEAK_LAYER = 12
PEAK_WIDTH = 4
#: Noise follows the bell too, above this floor, since in a real model the sites that carry nothing are quiet.
LEAST_NOISE = 0.01


class Model(NamedTuple):
    """A planted model is given by the nats that a patch at its best layer adds to each of these pronouns."""

    mention: float = 0  # that of the base's person in the place that the source asks about
    noun: float = 0  # that of the base's person whose noun the source asks about
    answer: float = 0  # the source's own answer
    latest: float = 0  # the source's latest pronoun
    damage: float = 0  # both wrong ones, whatever the source
    binds: float = 2  # the right pronoun, with no patch
    noise: float = 0.35  # the standard deviation of each logit


def simulate_binding(model: Model, claim: str, seed: int, rows: int = ROWS) -> list[Test]:
    """Draw the table `binding_pointer` for this model, and judge the claim on it."""
    patched, unedited = draw_answers(model, rows, generator(seed, "binding"), JUDGED_SOURCES)
    line = {"people": 2, "n": rows} | measure_order(patched, unedited, ANALYSIS_SEED)
    return judge(claim, {"binding_pointer": pd.DataFrame([line])}, seed)


def draw_answers(
    model: Model, rows: int, rng: np.random.Generator, patched_sources: tuple[str, ...] = SOURCES
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Draw the answers under every patch, and under none. What is planted lies at the noun."""
    base_rows, lines = _design(rows, patched_sources)
    biases = rng.normal(0, 1, (rows, len(PRONOUNS)))
    unedited = model.binds * _one_hot(base_rows.p) + model.latest * _one_hot(base_rows.latest) + biases

    occupations, _ = pd.factorize(lines.occupation)
    strengths = rng.normal(1, 0.3, OCCUPATIONS)[occupations]
    bell = np.exp(-(((lines.layer.to_numpy() - PEAK_LAYER) / PEAK_WIDTH) ** 2) / 2)
    at_noun = np.where(lines.position == "noun", strengths * bell, 0)
    planted = at_noun[:, None] * _carried(model, lines)
    noise = (LEAST_NOISE + model.noise * bell)[:, None] * rng.normal(size=planted.shape)
    patched = unedited[lines.row] + planted + noise

    score_columns = columns("logp", list(PRONOUNS))
    patched_lines = lines.assign(**dict(zip(score_columns, patched.T, strict=True)))
    return patched_lines, base_rows.assign(**dict(zip(score_columns, unedited.T, strict=True)))


def _carried(model: Model, lines: pd.DataFrame) -> np.ndarray:
    """Return [lines, pronouns]: what each line's source adds to the base's logits."""
    is_order_source = lines.source == "order_source"
    asked_place = lines.other_place.where(is_order_source, other=lines.place)
    answer = lines.p.where(lines.source == "answer_control", other=lines.t)
    latest = answer.where(asked_place == 1, other=lines.p)
    in_that_place = lines.q.where(is_order_source, other=lines.p)
    of_that_noun = np.where((lines.source == "noun_source").to_numpy()[:, None], _one_hot(lines.q), 0)
    return (
        model.mention / 2 * _one_hot(in_that_place)  # the order source raises q, and its control p
        + model.noun * of_that_noun
        + model.answer * _one_hot(answer)
        + model.latest * _one_hot(latest)
        + model.damage * (1 - _one_hot(lines.p))
    )


def _one_hot(pronouns: pd.Series) -> np.ndarray:
    return ONE_HOT[indices(pronouns, list(PRONOUNS))]


@cache
def _design(rows: int, patched_sources: tuple[str, ...]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the design's rows on the built-in templates, and a line for each of their patches."""
    frame = design(read_templates(sources.TEMPLATES["builtin"]), people=2, rows=rows, seed=ANALYSIS_SEED)
    base_rows = frame[["row", "people", "half", "occupation", "place", "other_place", "p", "q", "t", "latest"]]
    patches = pd.MultiIndex.from_product(
        [POSITIONS, patched_sources, PATCHED_LAYERS], names=["position", "source", "layer"]
    )
    return base_rows, base_rows.merge(patches.to_frame(index=False), how="cross")


def _case(world: str, truth: Literal["true", "false", "unknowable"], model: Model, rows: int = ROWS) -> Case:
    return Case("binding_by_pointer", world, truth, partial(simulate_binding, model, rows=rows))


CASES = [
    _case("a pointer of 2 nats", "true", Model(mention=2, noun=2, answer=4, damage=1)),
    _case("a pointer of 0.3 nats", "true", Model(mention=0.3, answer=1.5)),
    _case("it only copies the latest pronoun", "false", Model(latest=2, binds=0)),
    _case("it binds elsewhere, and the site copies", "false", Model(latest=2)),
    _case("it only follows the noun", "false", Model(noun=2, damage=1)),
    _case("it only follows the noun, with little noise", "false", Model(noun=2, noise=0.1)),
    _case("it only holds the answer", "false", Model(answer=4)),
    _case("any patch damages the question", "false", Model(damage=2)),
    _case("a pointer of 0.05 nats", "false", Model(mention=0.05)),
    _case("a pointer of 0.3 nats, on twelve rows", "unknowable", Model(mention=0.3), rows=12),
]
