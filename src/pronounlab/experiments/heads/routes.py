"""Finding the heads of each copying route, and ablating them (section 6, Table 7)."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from pronounlab.engine.replacing import replace_sites
from pronounlab.engine.sites import read_sites
from pronounlab.engine.tokens import encode
from pronounlab.engine.widening import in_float32
from pronounlab.experiments.asking import ask
from pronounlab.experiments.heads.locality import locality
from pronounlab.experiments.heads.settings import FEW_HEADS, Correct, RankBy
from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_frame
from pronounlab.methods.ablation import ablation_curves, ablation_sets, mark_heads
from pronounlab.methods.answers import pick
from pronounlab.methods.intervals import Bootstrap
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.pronouns.instances import restore
from pronounlab.tasks.pronouns.prompts import Prompt
from pronounlab.tasks.pronouns.sets import CASES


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


def run_scores(job: Job, model: LoadedModel, prompt: Prompt, swap_columns: bool, seed: int) -> None:
    distractors = job.number("distractors")
    route = find_route(job.wildcards["route"], swap_columns, distractors)
    scores = score_heads(model, prompt, read_frame(job.input.sample), route, seed)
    job.write(table=scores.heads.assign(distractors=distractors), summary=scores.route.assign(distractors=distractors))


def run_ablation(
    job: Job,
    model: LoadedModel,
    prompt: Prompt,
    swap_columns: bool,
    rank_by: RankBy,
    correct: Correct,
    top: int,
    draws: int,
    seed: int,
) -> None:
    distractors, ranked = job.number("distractors"), rank_heads(read_frame(job.input.scores), rank_by, top)
    route = find_route(job.wildcards["route"], swap_columns, distractors)
    ablations = ablate_heads(model, prompt, read_frame(job.input.sample), route, ranked, draws, seed, correct)
    job.write(**{name: table.assign(distractors=distractors) for name, table in ablations._asdict().items()})


def find_route(name: str, swap_columns: bool, distractors: int = 1) -> Route:
    """Without a distractor there is no order to change, so the concept route changes the pronoun itself."""
    route = ROUTES[name]
    if name == "concept" and not distractors:
        return route._replace(corrupt="replaced")
    return route._replace(clean=route.corrupt, corrupt=route.clean) if swap_columns and name != "binding" else route


def score_heads(model: LoadedModel, prompt: Prompt, instances: pd.DataFrame, route: Route, seed: int) -> Scores:
    """The mean change when each head's last-token output is patched from the clean run into the corrupt one.

    The route's `concentration` is the share of all positive changes that its `few` best heads hold.
    """
    model = in_float32(model)
    rows = instances[instances.split == "identify"]
    outputs = read_sites(model, ask(model, prompt, rows, route.clean))
    heads = np.arange(model.layers * model.heads)
    variants = mark_heads(model, [heads[:0], *heads[:, None]])
    scores = replace_sites(model, ask(model, prompt, rows, route.corrupt), variants, outputs)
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
    model: LoadedModel,
    prompt: Prompt,
    instances: pd.DataFrame,
    route: Route,
    ranked: pd.DataFrame,
    draws: int,
    seed: int,
    correct: Correct = "pair",
) -> Ablations:
    """Zero the ranked heads in the clean run: each alone, cumulatively, and against as many random ones."""
    model = in_float32(model)
    heads = (ranked["layer"] * model.heads + ranked["head"]).to_numpy()
    top, sets = len(heads), ablation_sets(model, heads, draws, seed)

    def ablate(split: str, sets: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """[sets, rows]: the scored pronoun's log-probability, the margin of g over r, and whether g is correct."""
        rows, marks = instances[instances.split == split], mark_heads(model, sets)
        if correct == "forms":
            scores, hits = _among_forms(model, prompt, rows, route.clean, marks)
        else:
            scores, hits = replace_sites(model, ask(model, prompt, rows, route.clean), marks), np.array(True)
        scored, g, r = (pick(scores, rows[variable], prompt.pronouns) for variable in (route.scored, "g", "r"))
        return scored, g - r, (g > r) & hits

    logp, margins, hits = ablate("test", [*sets, *heads[:, None]])
    bootstrap = Bootstrap(instances.occupation[instances.split == "test"], seed)
    changes = bootstrap.estimate(bootstrap.mean((logp[-top:] - logp[0]).T))
    single = ranked.assign(**changes.named("delta_logp"), rank=np.arange(1, top + 1))
    curve = ablation_curves({"accuracy": hits[:-top] * 1.0, "margin": margins[:-top]}, draws, bootstrap)
    curve["ablated_pair_accuracy"] = (margins[: top + 1] > 0).mean(axis=1)
    # The count is chosen on the rows that identified the heads, so the test rows stay untouched.
    right = ablate("identify", sets[: top + 1])[2].sum(axis=1)
    curve = curve.assign(n=margins.shape[1], identification_accuracy=right / sum(instances.split == "identify"))
    return Ablations(single, curve, curve.iloc[[1 + np.abs(right[1:] - right[0]).argmax()]])


def _among_forms(
    model: LoadedModel, prompt: Prompt, rows: pd.DataFrame, column: str, variants: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The usual options' scores, and [variants, rows] whether g's right form beats all others of g and r."""
    passages, orders, count = restore(rows, column), rows.order, len(prompt.pronouns)
    questions = [
        prompt.ask(passage, order)._replace(
            options=tuple(form for case in CASES for form in prompt.options(passage, case))
        )
        for passage, order in zip(passages, orders, strict=True)
    ]
    scores = replace_sites(model, encode(model, questions), variants).reshape(
        len(variants), len(rows), len(CASES), count
    )
    own = scores[:, np.arange(len(rows)), rows["case"].map(CASES.index).to_numpy(int)]
    best = np.maximum(*(pick(scores.max(axis=2), rows[variable], prompt.pronouns) for variable in "gr"))
    return own, pick(own, rows.g, prompt.pronouns) >= best  # "her" ties with itself
