"""Finding the heads of each copying route, and ablating them (section 6, Table 7)."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from pronounlab.engine.heads import head_outputs, replace_heads
from pronounlab.experiments.asking import ask
from pronounlab.experiments.heads.locality import locality
from pronounlab.experiments.heads.settings import FEW_HEADS, RankBy
from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_frame
from pronounlab.methods.answers import pick
from pronounlab.methods.intervals import Bootstrap
from pronounlab.methods.sampling import generator
from pronounlab.models.adapter import Model
from pronounlab.tasks.pronouns.prompts import Prompt


class Route(NamedTuple):
    clean: str  # the order of the sentences
    corrupt: str
    scored: str  # the pronoun
    rival: str


class Ablations(NamedTuple):
    single: pd.DataFrame
    curve: pd.DataFrame
    table: pd.DataFrame  # the curve's row at the chosen number of heads


class Scores(NamedTuple):
    heads: pd.DataFrame
    route: pd.DataFrame


ROUTES = {
    "concept": Route("near", "far", "g", "r"),
    "token": Route("far", "near", "r", "g"),
    "binding": Route("far", "exchanged", "g", "r"),
}


def run_scores(job: Job, model: Model, prompt: Prompt, swap_columns: bool, seed: int) -> None:
    distractors = job.number("distractors")
    route = find_route(job.wildcards["route"], swap_columns, distractors)
    scores = score_heads(model, prompt, read_frame(job.input.sample), route, seed)
    job.write(table=scores.heads.assign(distractors=distractors), summary=scores.route.assign(distractors=distractors))


def run_ablation(
    job: Job, model: Model, prompt: Prompt, swap_columns: bool, rank_by: RankBy, top: int, draws: int, seed: int
) -> None:
    distractors, ranked = job.number("distractors"), rank_heads(read_frame(job.input.scores), rank_by, top)
    route = find_route(job.wildcards["route"], swap_columns, distractors)
    ablations = ablate_heads(model, prompt, read_frame(job.input.sample), route, ranked, draws, seed)
    job.write(**{name: table.assign(distractors=distractors) for name, table in ablations._asdict().items()})


def find_route(name: str, swap_columns: bool, distractors: int = 1) -> Route:
    """Without a distractor there is no order to change, so the concept route changes the pronoun itself."""
    route = ROUTES[name]
    if name == "concept" and not distractors:
        return route._replace(corrupt="replaced")
    return route._replace(clean=route.corrupt, corrupt=route.clean) if swap_columns and name != "binding" else route


def score_heads(model: Model, prompt: Prompt, instances: pd.DataFrame, route: Route, seed: int) -> Scores:
    """The mean change when each head's last-token output is patched from the clean run into the corrupt one.

    The route's `concentration` is the share of all positive changes that its `few` best heads hold.
    """
    rows = instances[instances.split == "identify"]
    outputs = head_outputs(model, ask(model, prompt, rows, route.clean))
    heads = np.arange(model.layers * model.heads)
    variants = mark_heads(model, [heads[:0], *heads[:, None]])
    scores = replace_heads(model, ask(model, prompt, rows, route.corrupt), variants, outputs)
    logp, rival = (pick(scores, rows[variable], prompt.pronouns) for variable in (route.scored, route.rival))
    wins, bootstrap = (logp > rival).sum(axis=1), Bootstrap(rows.occupation, seed)
    changes = bootstrap.mean((logp[1:] - logp[0]).T)
    table = {"layer": heads // model.heads, "head": heads % model.heads}
    table |= bootstrap.estimate(changes).named("delta_logp") | {"delta_accuracy": (wins[1:] - wins[0]) / len(rows)}
    gains, few = np.sort(changes.clip(min=0), axis=1), math.ceil(FEW_HEADS * len(heads))
    concentration = bootstrap.estimate(gains[:, -few:].sum(axis=1) / gains.sum(axis=1).clip(min=1e-12))
    summary = {"heads": len(heads), "few": few, "n": len(rows)} | concentration.named("concentration")
    summary |= locality((logp[1:] - logp[0]).T, rows.occupation, seed)
    return Scores(pd.DataFrame(table), pd.DataFrame([summary]))


def rank_heads(scores: pd.DataFrame, rank_by: RankBy, top: int) -> pd.DataFrame:
    """Accuracy moves in coarse steps. Its many ties stay in the order of the layers, as in the released script."""
    ranked = scores.sort_values(f"delta_{rank_by}", ascending=False, kind="stable")
    return ranked[["layer", "head"]][:top].reset_index(drop=True)


def ablate_heads(
    model: Model,
    prompt: Prompt,
    instances: pd.DataFrame,
    route: Route,
    ranked: pd.DataFrame,
    draws: int,
    seed: int,
) -> Ablations:
    """Zero the ranked heads in the clean run: each alone, cumulatively, and against as many random ones."""
    heads = (ranked["layer"] * model.heads + ranked["head"]).to_numpy()
    top, rng = len(heads), generator(seed, "random heads")
    cumulative = [heads[:count] for count in range(top + 1)]
    orders = [rng.permutation(model.layers * model.heads) for _ in range(draws)]
    random = [order[:count] for order in orders for count in range(1, top + 1)]

    def ablate(split: str, sets: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """[sets, rows]: the scored pronoun's log-probability, and the margin of g over r."""
        rows = instances[instances.split == split]
        scores = replace_heads(model, ask(model, prompt, rows, route.clean), mark_heads(model, sets))
        scored, g, r = (pick(scores, rows[variable], prompt.pronouns) for variable in (route.scored, "g", "r"))
        return scored, g - r

    logp, margins = ablate("test", [*cumulative, *random, *heads[:, None]])
    bootstrap = Bootstrap(instances.occupation[instances.split == "test"], seed)
    changes = bootstrap.estimate(bootstrap.mean((logp[-top:] - logp[0]).T))
    single = ranked.assign(**changes.named("delta_logp"), rank=np.arange(1, top + 1))
    curve = _curves(margins[: top + 1], margins[top + 1 : -top].reshape(draws, top, -1), bootstrap)
    # The count is chosen on the rows that identified the heads, so the test rows stay untouched.
    correct = (ablate("identify", cumulative)[1] > 0).sum(axis=1)
    curve = curve.assign(n=margins.shape[1], identification_accuracy=correct / sum(instances.split == "identify"))
    return Ablations(single, curve, curve.iloc[[1 + np.abs(correct[1:] - correct[0]).argmax()]])


def _curves(ranked: np.ndarray, random: np.ndarray, bootstrap: Bootstrap) -> pd.DataFrame:
    """From the margins with no head and with 1, 2, ... ranked ones, [counts, rows], and [draws, counts - 1, rows]."""
    means = {"heads": np.arange(len(ranked))}
    intervals: dict[str, np.ndarray] = {}
    for name, values, draws in (("accuracy", (ranked > 0) * 1.0, random > 0), ("margin", ranked, random)):
        ablated, by_chance = values.T, np.vstack([values[0], draws.mean(axis=0)]).T
        means |= {f"base_{name}": ablated[:, 0].mean(), f"ablated_{name}": ablated.mean(axis=0)}
        means[f"random_{name}"] = by_chance.mean(axis=0)
        if name == "accuracy":
            own, effect = bootstrap.share(ablated), bootstrap.difference(ablated, by_chance)
        else:
            own, effect = (bootstrap.estimate(bootstrap.mean(x)) for x in (ablated, ablated - by_chance))
        intervals |= own.named(f"ablated_{name}") | effect.named(f"effect_{name}")
    return pd.DataFrame(means | intervals)


def mark_heads(model: Model, sets: list[np.ndarray]) -> np.ndarray:
    """[sets, layers, heads], from sets of heads that are numbered through all layers."""
    marks = np.zeros((len(sets), model.layers * model.heads), bool)
    for row, heads in zip(marks, sets, strict=True):
        row[heads] = True
    return marks.reshape(len(sets), model.layers, model.heads)
