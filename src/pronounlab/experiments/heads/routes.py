"""These jobs find the heads of each copying route by patching, and then ablate them (Trinley et al., section 6).

g is the introduction's pronoun, which is the right answer, and r is the distractor's. Heads are found on the
instances of the split `identify`, and their ablation is measured on those of `test`. An edit replaces a head's output
at the prompt's last token, before the output projection. Intervals are 95% ones, from resampling the occupations.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from pronounlab.engine.replacing import replace_sites
from pronounlab.engine.sites import read_sites
from pronounlab.engine.tokens import encode
from pronounlab.engine.widening import in_float32
from pronounlab.experiments.asking import ask
from pronounlab.experiments.heads.locality import locality
from pronounlab.experiments.heads.settings import Correct, RankBy, count_top_heads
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
    """A route's heads raise the `scored` pronoun when they are patched from the `clean` run into the `corrupt` one.

    Each run is a column of the instances. `near` has the introduction after the distractor, and `far` before it.
    `exchanged` is `far` with the nouns of the introduction and the distractor exchanged, so that the task sentence's
    occupation no longer has g. `replaced` is `far` with r in place of g.
    """

    clean: str
    corrupt: str
    scored: str  # g or r
    rival: str  # the other of the two


class HeadScores(NamedTuple):
    heads: pd.DataFrame  # a row for each head
    route: pd.DataFrame  # one row, on how local the route is


class Ablations(NamedTuple):
    single: pd.DataFrame  # a row for each top head, zeroed alone
    curve: pd.DataFrame  # a row for each number of top heads, zeroed together
    table: pd.DataFrame  # the curve's row at the chosen number of heads


class AblatedAnswers(NamedTuple):
    """These are the model's answers with each set of heads zeroed. All three are [sets, rows]."""

    scored_logp: np.ndarray
    margins: np.ndarray  # log P(g) - log P(r)
    is_correct: np.ndarray


#: `concept` and `token` are the paper's routes. Each scores the pronoun that comes last in its clean run, whereas
#: Table 6 prints the two runs the other way round. `binding` is not in the paper. It leaves the pronouns in place, and
#: changes only whom they refer to.
ROUTE_BY_NAME = {
    "concept": Route(clean="near", corrupt="far", scored="g", rival="r"),
    "token": Route(clean="far", corrupt="near", scored="r", rival="g"),
    "binding": Route(clean="far", corrupt="exchanged", scored="g", rival="r"),
}
#: As a set of heads to edit, this leaves the model as it is.
NO_HEADS = np.arange(0)


def run_scores(job: Job, model: LoadedModel, prompt: Prompt, swap_columns: bool, seed: int) -> None:
    distractors = job.number("distractors")
    route = find_route(job.wildcards["route"], swap_columns, distractors)
    scores = score_heads(model, prompt, read_frame(job.input.sample), route, seed)
    job.write(
        table=scores.heads.assign(distractors=distractors),
        summary=scores.route.assign(distractors=distractors),
    )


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
    distractors = job.number("distractors")
    route = find_route(job.wildcards["route"], swap_columns, distractors)
    ranked = rank_heads(read_frame(job.input.scores), rank_by, top)
    ablations = ablate_heads(model, prompt, read_frame(job.input.sample), route, ranked, draws, seed, correct)
    job.write(
        single=ablations.single.assign(distractors=distractors),
        curve=ablations.curve.assign(distractors=distractors),
        table=ablations.table.assign(distractors=distractors),
    )


def find_route(name: str, swap_columns: bool, distractors: int = 1) -> Route:
    """Return the named route. `swap_columns` exchanges its clean and its corrupt run, which gives those of Table 6.

    It has no effect on `binding`, nor on `concept` without a distractor.
    """
    route = ROUTE_BY_NAME[name]
    if name == "concept" and distractors == 0:
        # There is no order to change, so the corrupt run changes the pronoun itself.
        return route._replace(corrupt="replaced")
    if swap_columns and name != "binding":
        return route._replace(clean=route.corrupt, corrupt=route.clean)
    return route


def score_heads(model: LoadedModel, prompt: Prompt, instances: pd.DataFrame, route: Route, seed: int) -> HeadScores:
    """Patch each head alone from the clean run into the corrupt one.

    A head's `delta_logp` is the mean over the rows of log P_patched(scored) - log P_corrupt(scored). Its
    `delta_accuracy` is the change in the share of the rows on which the scored pronoun beats its rival.

    The route's row has the numbers of `heads` and of rows (`n`), and `few`, which is 5% of the heads, rounded up.
    `concentration` is the share of the sum of all positive `delta_logp` that the `few` largest hold. Noise inflates
    that share, so `locality` is the share of the squared effects that the `few` strongest heads hold, of either sign,
    with the heads chosen on some occupations and measured on others.
    """
    model = in_float32(model)
    rows = instances[instances.split == "identify"]
    heads = np.arange(model.layers * model.heads)

    clean_outputs = read_sites(model, ask(model, prompt, rows, route.clean))
    variants = mark_heads(model, [NO_HEADS, *_each_alone(heads)])
    scores = replace_sites(model, ask(model, prompt, rows, route.corrupt), variants, clean_outputs)
    scored_logp = pick(scores, rows[route.scored], prompt.pronouns)  # [1 + heads, rows], the first unpatched
    rival_logp = pick(scores, rows[route.rival], prompt.pronouns)

    changes = (scored_logp[1:] - scored_logp[0]).T  # [rows, heads]
    wins = (scored_logp > rival_logp).sum(axis=1)
    bootstrap = Bootstrap(rows.occupation, seed)
    mean_changes = bootstrap.mean(changes)
    by_head = {
        "layer": heads // model.heads,
        "head": heads % model.heads,
        **bootstrap.estimate(mean_changes).named("delta_logp"),
        "delta_accuracy": (wins[1:] - wins[0]) / len(rows),
    }

    n_top = count_top_heads(len(heads))
    summary = {
        "heads": len(heads),
        "few": n_top,
        "n": len(rows),
        **bootstrap.estimate(_concentration(mean_changes, n_top)).named("concentration"),
        **locality(changes, rows.occupation, seed),
    }
    return HeadScores(heads=pd.DataFrame(by_head), route=pd.DataFrame([summary]))


def _concentration(mean_changes: np.ndarray, n_top: int) -> np.ndarray:
    """Return the share of all positive changes [1 + resamples, heads] that the `n_top` largest hold."""
    gains = np.sort(mean_changes.clip(min=0), axis=1)
    top_gain = gains[:, -n_top:].sum(axis=1)
    total_gain = gains.sum(axis=1)
    return np.asarray(top_gain / total_gain.clip(min=1e-12))


def rank_heads(scores: pd.DataFrame, rank_by: RankBy, top: int) -> pd.DataFrame:
    """Return the `layer` and `head` of the `top` heads with the highest `delta_<rank_by>`, the best first.

    Accuracy moves in coarse steps. Its many ties stay in the order of the layers, as in the released script.
    """
    ranked = scores.sort_values(f"delta_{rank_by}", ascending=False, kind="stable")
    return ranked[["layer", "head"]].head(top).reset_index(drop=True)


def number_heads(model: LoadedModel, heads: pd.DataFrame) -> np.ndarray:
    """Turn each row's `layer` and `head` into one number, which counts through all of the model's heads."""
    return np.asarray(heads["layer"] * model.heads + heads["head"])


def _each_alone(heads: np.ndarray) -> list[np.ndarray]:
    """Return a set for each head, which holds only that head."""
    return list(heads[:, None])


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
    """Zero the `ranked` heads in the clean run of the test rows, each alone and then cumulatively.

    In `single`, a head's `delta_logp` is the mean of log P_ablated(scored) - log P_clean(scored).

    Row k of `curve` has the first k heads zeroed, from k = 0. On every route, its measures are `accuracy`, the share
    of the rows whose answer is g by the rule `correct`, and `margin`, the mean of log P(g) - log P(r). Each has:

        base_      no head zeroed
        ablated_   the first k ranked heads zeroed
        random_    the first k of a random order of all the model's heads zeroed, averaged over `draws` orders
        effect_    ablated less random

    `ablated_pair_accuracy` is how often g beats r, whatever `correct` is. `identification_accuracy` is the ablated
    accuracy on the rows of `identify`. `table` is the row of the smallest k ≥ 1 at which that is furthest from its
    value at k = 0, in either direction.
    """
    model = in_float32(model)
    test_rows = instances[instances.split == "test"]
    identify_rows = instances[instances.split == "identify"]
    bootstrap = Bootstrap(test_rows.occupation, seed)

    # The cumulative sets are the first 0, 1, ... ranked heads, and then the first 1, 2, ... of each random order.
    top_heads = number_heads(model, ranked)
    n_top = len(top_heads)
    cumulative_sets = ablation_sets(model, top_heads, draws, seed)
    all_sets = [*cumulative_sets, *_each_alone(top_heads)]
    tested = _zero_heads(model, prompt, test_rows, route, all_sets, correct)
    # Where each kind of set stands among all sets.
    in_rank_order = slice(0, n_top + 1)
    cumulative = slice(0, len(cumulative_sets))
    alone = slice(len(cumulative_sets), None)

    changes = (tested.scored_logp[alone] - tested.scored_logp[0]).T  # [rows, top heads]
    delta_logp = bootstrap.estimate(bootstrap.mean(changes))
    single = ranked.assign(**delta_logp.named("delta_logp"), rank=np.arange(1, n_top + 1))

    measures = {
        "accuracy": tested.is_correct[cumulative].astype(float),
        "margin": tested.margins[cumulative],
    }
    curve = ablation_curves(measures, draws, bootstrap)
    curve["ablated_pair_accuracy"] = (tested.margins[in_rank_order] > 0).mean(axis=1)
    curve["n"] = len(test_rows)

    # Table 7's number of heads is chosen on the rows that identified them, so the test rows play no part in the choice.
    identified = _zero_heads(model, prompt, identify_rows, route, all_sets[in_rank_order], correct)
    n_correct = identified.is_correct.sum(axis=1)
    curve["identification_accuracy"] = n_correct / len(identify_rows)
    chosen_count = 1 + np.abs(n_correct[1:] - n_correct[0]).argmax()
    return Ablations(single=single, curve=curve, table=curve.iloc[[chosen_count]])


def _zero_heads(
    model: LoadedModel, prompt: Prompt, rows: pd.DataFrame, route: Route, sets: list[np.ndarray], correct: Correct
) -> AblatedAnswers:
    """Answer the clean run of the rows with each set of heads zeroed.

    Under the rule `pair`, an answer is correct if g beats r, both in the grammatical case that the blank needs. Under
    `forms`, as in the released script, no other case of g or of r may beat that form of g either.
    """
    variants = mark_heads(model, sets)
    if correct == "forms":
        form_scores = _score_all_forms(model, prompt, rows, route.clean, variants)
        case_of_row = rows["case"].map(CASES.index).to_numpy(int)
        scores = form_scores[:, np.arange(len(rows)), case_of_row]
    else:
        scores = replace_sites(model, ask(model, prompt, rows, route.clean), variants)

    logp_g = pick(scores, rows.g, prompt.pronouns)
    logp_r = pick(scores, rows.r, prompt.pronouns)
    is_correct = logp_g > logp_r
    if correct == "forms":
        best_forms = form_scores.max(axis=2)
        best_of_g = pick(best_forms, rows.g, prompt.pronouns)
        best_of_r = pick(best_forms, rows.r, prompt.pronouns)
        is_correct &= logp_g >= np.maximum(best_of_g, best_of_r)  # "her" is two cases, and ties with itself

    scored_logp = pick(scores, rows[route.scored], prompt.pronouns)
    return AblatedAnswers(scored_logp=scored_logp, margins=logp_g - logp_r, is_correct=is_correct)


def _score_all_forms(
    model: LoadedModel, prompt: Prompt, rows: pd.DataFrame, column: str, variants: np.ndarray
) -> np.ndarray:
    """Score every pronoun in every case, whichever the blank needs, as [variants, rows, cases, pronouns]."""
    questions = []
    for passage, order in zip(restore(rows, column), rows.order, strict=True):
        forms: list[str] = []
        for case in CASES:
            forms += prompt.options(passage, case)
        questions.append(prompt.ask(passage, order)._replace(options=tuple(forms)))
    scores = replace_sites(model, encode(model, questions), variants)
    return scores.reshape(len(variants), len(rows), len(CASES), len(prompt.pronouns))
