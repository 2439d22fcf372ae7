"""Finding the heads of each copying route, and ablating them (section 6, Table 7)."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from pronounlab.fidelity.answers import pick
from pronounlab.fidelity.asking import ask
from pronounlab.language.prompts import Prompt
from pronounlab.language.sampling import generator
from pronounlab.model.anatomy import Model
from pronounlab.model.heads import head_outputs, replace_heads
from pronounlab.settings.heads import RankBy


class Route(NamedTuple):
    clean: str  # the order of the sentences
    corrupt: str
    scored: str  # the pronoun
    rival: str


class Ablations(NamedTuple):
    single: pd.DataFrame
    curve: pd.DataFrame
    summary: pd.DataFrame


def find_route(name: str, swap_columns: bool) -> Route:
    route = {"concept": Route("near", "far", "g", "r"), "token": Route("far", "near", "r", "g")}[name]
    return route._replace(clean=route.corrupt, corrupt=route.clean) if swap_columns else route


def score_heads(model: Model, prompt: Prompt, instances: pd.DataFrame, route: Route) -> pd.DataFrame:
    """The mean change when each head's last-token output is patched from the clean run into the corrupt one."""
    rows = instances[instances.split == "identify"]
    outputs = head_outputs(model, ask(model, prompt, rows, route.clean))
    heads = np.arange(model.layers * model.heads)
    variants = _variants(model, [heads[:0], *heads[:, None]])
    scores = replace_heads(model, ask(model, prompt, rows, route.corrupt), variants, outputs)
    logp = pick(scores, rows[route.scored])
    wins = (logp > pick(scores, rows[route.rival])).mean(axis=1)
    changes = {"delta_logp": (logp[1:] - logp[0]).mean(axis=1), "delta_accuracy": wins[1:] - wins[0]}
    return pd.DataFrame({"layer": heads // model.heads, "head": heads % model.heads} | changes)


def rank_heads(scores: pd.DataFrame, rank_by: RankBy, top: int) -> pd.DataFrame:
    """Accuracy moves in coarse steps, so its ties go to the larger change in log-probability."""
    keys = ["delta_logp"] if rank_by == "logp" else ["delta_accuracy", "delta_logp"]
    return scores.sort_values(keys, ascending=False, kind="stable")[["layer", "head"]][:top].reset_index(drop=True)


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
        scores = replace_heads(model, ask(model, prompt, rows, route.clean), _variants(model, sets))
        return pick(scores, rows[route.scored]), pick(scores, rows.g) - pick(scores, rows.r)

    logp, margins = ablate("test", [*cumulative, *random, *heads[:, None]])
    single = ranked.assign(delta_logp=(logp[-top:] - logp[0]).mean(axis=1), rank=np.arange(1, top + 1))

    curve = pd.DataFrame({"heads": np.arange(top + 1)})
    for name, values in {"accuracy": (margins > 0).mean(axis=1), "margin": margins.mean(axis=1)}.items():
        curve[f"base_{name}"], curve[f"ablated_{name}"] = values[0], values[: top + 1]
        curve[f"random_{name}"] = [values[0], *values[top + 1 : -top].reshape(draws, top).mean(axis=0)]
    # The count is chosen on the rows that identified the heads, so the test rows stay untouched.
    correct = (ablate("identify", cumulative)[1] > 0).sum(axis=1)
    curve = curve.assign(n=margins.shape[1], identification_accuracy=correct / sum(instances.split == "identify"))
    return Ablations(single, curve, curve.iloc[[1 + np.abs(correct[1:] - correct[0]).argmax()]])


def _variants(model: Model, sets: list[np.ndarray]) -> np.ndarray:
    """[sets, layers, heads], from sets of heads that are numbered through all layers."""
    marks = np.zeros((len(sets), model.layers * model.heads), bool)
    for row, heads in zip(marks, sets, strict=True):
        row[heads] = True
    return marks.reshape(len(sets), model.layers, model.heads)
