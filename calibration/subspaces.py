"""Simulate models whose logits are a weighted vote of the three mechanisms, and subspaces of known quality.

Pronouns are numbered 0 to 2, and so are the mechanisms G, R and S.
"""

from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy.special import log_softmax

from calibration.case import (
    ANALYSIS_SEED,
    BEHAVIOUR_ROWS,
    CHANCE,
    CLAIMS,
    LAYERS,
    OCCUPATIONS,
    ONE_HOT,
    PRONOUNS,
    TEST_OCCUPATIONS,
    UNEVEN,
    Case,
    Weights,
    judge,
)
from pronounlab.experiments.subspaces.nouns import compare_orders
from pronounlab.methods.angles import project_out, tabulate_sharing
from pronounlab.methods.controls import LookAlikeScores, measure_iia, measure_leak, tabulate_answers, with_look_alike
from pronounlab.methods.convergence import describe_convergence, describe_seeds
from pronounlab.methods.intervals import Bootstrap
from pronounlab.methods.kinds import name_kind
from pronounlab.methods.sampling import generator
from pronounlab.methods.verdicts import Test

MECHANISMS = "GRS"
G = MECHANISMS.index("G")
SEEDS = 3
#: The layer search, the overlap and the positive control are scored on at most so many rows.
EVALUATION_ROWS = 500
#: A task's subspace is scored on the test pairs of `tracing.training`.
TASK_ROWS = 600
#: A random subspace has this share of the whole vector's effect.
RANDOM_SHARE = 0.1

# In the layer search, a mechanism's IIA is so much with no intervention, and rises by so much at its peak.
UNINTERVENED_IIA = 0.2
PEAK_GAIN = 0.6

# For the overlap, subspaces of DIMENSIONS lie in a stream of WIDTH. Each letter stands for two true directions.
WIDTH = 2048
DIMENSIONS = 16
ANSWER = "!"
AXES = {ANSWER: [0, 1], "a": [2, 3], "b": [4, 5], "c": [6, 7], "d": [8, 9]}


class Rotation(NamedTuple):
    """The truth about a trained subspace. Its repr names a random stream, so renaming anything changes the draws."""

    share: float = 0.85  # its share of the whole vector's effect
    written: float = 0  # the nats that it adds to the label, and that its complement takes off again
    earlier: float = 1  # the share of its final effect that it had before the training's last part
    turn: float = 4  # the radians by which that part could turn a vector
    rows: int = 2880  # how many it is tested on
    permuted: float = 0.4  # the IIA of its twin on permuted labels
    # The look-alikes' shares of the whole vector's effect. The word has none away from the variable's own token.
    word: float | None = None
    answer: float = 0.15
    other_mechanism: float = 0.15
    leak: float = 0.15  # its own share on the other mechanisms' pairs


TRAINED = Rotation()
NO_OP = Rotation(share=0, turn=0.004)
TWELVE_STEPS = Rotation(share=0.3, earlier=0.7, turn=0.1)
STILL_LEARNING = Rotation(share=0.35, earlier=0.5)
FEW_ROWS = Rotation(rows=36)
THE_WORD = Rotation(word=1)
THE_ANSWER = Rotation(answer=0.85)
SHARED = Rotation(other_mechanism=0.85)
#: Training has gained a little over the options' directions, which is enough to lead them in IIA.
MOSTLY_THE_ANSWER = Rotation(share=1, answer=0.6)
#: The options' directions miss it, and the other mechanisms' subspaces are poor. It carries their effects all the same.
TURNED_ANSWER = Rotation(leak=0.85)


def _with_at_most(rows: int, rotation: Rotation) -> Rotation:
    return rotation._replace(rows=min(rotation.rows, rows))


@lru_cache(64)
def _draw_das_row(
    mechanism: int, weights: Weights, rotation: Rotation, seed: int, carried: float = 0.9
) -> dict[str, Any]:
    """Draw a row of the table `das`, at a layer whose whole vector has the share `carried` of the text's effect."""
    rng = generator(seed, f"{mechanism} {weights} {rotation}")
    n = rotation.rows
    occupation = np.arange(n) % TEST_OCCUPATIONS

    # Draw each mechanism's pronoun. The source and the other source give this mechanism the two other pronouns.
    g = rng.integers(3, size=n)
    r = (g + rng.integers(1, 3, n)) % 3
    s = occupation % 3
    values = np.stack([g, r, s])
    base = values[mechanism]
    offset = rng.integers(1, 3, n)
    source = (base + offset) % 3
    other_source = (base - offset) % 3

    # Without an intervention, the logits are the vote. Its weights vary by 30% between occupations.
    strengths = rng.normal(1, 0.3, (len(MECHANISMS), TEST_OCCUPATIONS, 1))
    row_weights = np.array(weights)[:, None, None] * strengths[:, occupation]
    occupation_preferences = rng.normal(0, 0.5, (TEST_OCCUPATIONS, 3))
    noise = rng.normal(0, 1, (n, 3))
    logits = (row_weights * ONE_HOT[values]).sum(axis=0) + occupation_preferences[occupation] + noise

    # Each condition changes the logits, [rows, pronouns]. Another text moves this mechanism's vote.
    towards_source = ONE_HOT[source] - ONE_HOT[base]
    towards_other = ONE_HOT[other_source] - ONE_HOT[base]
    text_noise = rng.normal(0, 0.3, (n, 3))
    text = row_weights[mechanism] * towards_source + text_noise
    other_text = row_weights[mechanism] * towards_other + rng.normal(0, 0.3, (n, 3))
    full = carried * text
    subspace = rotation.share * full + rotation.written * towards_source
    controls = {
        "text": text,
        "full": full,
        "complement": full - subspace,
        "random": RANDOM_SHARE * full,
        "other_source": rotation.share * carried * other_text + rotation.written * towards_other,
    }

    pairs = pd.DataFrame({"base_value": PRONOUNS[base], "source_value": PRONOUNS[source], "label": PRONOUNS[source]})

    def answer(**changes: np.ndarray) -> pd.DataFrame:
        scores = {"none": log_softmax(logits, axis=-1)}
        for condition, change in changes.items():
            scores[condition] = log_softmax(logits + change, axis=-1)
        return tabulate_answers(pairs, scores, list(PRONOUNS))

    # The further seeds' effects, and the effect before the last part, are multiples of the first seed's.
    twin_hits = rng.random(n) < rotation.permuted
    first_seed = answer(subspace=subspace, **controls).assign(occupation=occupation, hit_permuted=twin_hits)
    shares = {"word": rotation.word, "answer": rotation.answer, "other_mechanism": rotation.other_mechanism}
    for control, share in shares.items():
        if share is not None:
            scores = LookAlikeScores(logits + share * full, logits + share * carried * other_text)
            first_seed = with_look_alike(first_seed, control, [scores], list(PRONOUNS))

    # The other mechanisms' pairs are drawn as these are, with the mean of their weights.
    others_full = carried * (np.delete(row_weights, mechanism, axis=0).mean(axis=0) * towards_source + text_noise)
    on_other_pairs = answer(subspace=rotation.leak * others_full, full=others_full)

    further_seeds = [answer(subspace=factor * subspace) for factor in rng.normal(1, 0.03, SEEDS - 1)]
    earlier = answer(subspace=rotation.earlier * subspace)
    bootstrap = Bootstrap(occupation, ANALYSIS_SEED)
    row = {
        "mechanism": MECHANISMS[mechanism],
        "layer": LAYERS // 2,
        "model_layers": LAYERS,
        **measure_iia(first_seed, ANALYSIS_SEED, "occupation"),
        **describe_seeds([first_seed, *further_seeds]),
        **describe_convergence(earlier, first_seed, rotation.turn, bootstrap),
        **measure_leak(on_other_pairs, bootstrap),
    }
    return row | {"kind": name_kind(pd.Series(row))}


def _draw_positive_control(schedule: str, rotation: Rotation, seed: int) -> pd.DataFrame:
    """Draw the easiest case, in which G alone decides. Only a schedule that does next to nothing fails it."""
    trains_at_all = rotation.turn > 0.01
    rows = min(rotation.rows, EVALUATION_ROWS)
    easy = Rotation(share=0.9 if trains_at_all else 0.0, earlier=rotation.earlier, turn=rotation.turn, rows=rows)
    row = _draw_das_row(G, (3, 0, 0), easy, seed, carried=1)
    return pd.DataFrame([row | {"schedule": schedule}])


def simulate_mechanisms(
    weights: Weights,
    claim: str,
    seed: int,
    rotation: Rotation = TRAINED,
    of_r: Rotation | None = None,
    binds: tuple[float, float] = (1, 1),
    protocol: str = "interchange",
) -> list[Test]:
    """Judge the claim on a subspace for each mechanism. All are like `rotation`, unless R's is given as `of_r`.

    `binds` is the share of G's weight that follows the nouns, in the far and in the near order of the sentences.
    """
    rotations = [rotation, rotation if of_r is None else of_r, rotation]
    das_rows = [_draw_das_row(mechanism, weights, truth, seed) for mechanism, truth in enumerate(rotations)]
    tables = {
        "das": pd.DataFrame(das_rows),
        "noun_exchange": _draw_noun_exchange(weights[G], binds, min(rotation.rows, BEHAVIOUR_ROWS), seed),
        "positive_control": _draw_positive_control("training", rotation, seed),
    }
    return judge(claim, tables, seed, protocol)


def _draw_noun_exchange(weight: float, binds: tuple[float, float], rows: int, seed: int) -> pd.DataFrame:
    """Draw the margins with and without the nouns exchanged, for a G of this weight, and compare them."""
    rng = generator(seed, "nouns")
    occupation = np.arange(rows) % OCCUPATIONS
    margins = {}
    for order, bound_share in zip(("far", "near"), binds, strict=True):
        plain = rng.normal(weight, 1.4, rows)
        noise = rng.normal(0, 0.5, rows)
        strengths = rng.normal(1, 0.3, OCCUPATIONS)
        biases = rng.normal(0, 0.2, OCCUPATIONS)
        # A vote that goes over to the other pronoun moves the margin by twice its weight.
        falls = 2 * bound_share * weight * strengths + biases
        exchanged = plain - falls[occupation] + noise
        margins[order] = (plain, exchanged)
    return compare_orders(margins, Bootstrap(occupation, ANALYSIS_SEED))


def simulate_search(
    peaks: tuple[float, float, float],
    claim: str,
    seed: int,
    rotation: Rotation = TRAINED,
    of_r: Rotation | None = None,
    peak_width: float = 0.12,
    every: int = 2,
    searched_layers: int = LAYERS,
) -> list[Test]:
    """Judge the claim on a layer search, in which each mechanism's gain in IIA is a bell over the depth.

    The `peaks` of G, R and S and the `peak_width` are fractions of the depth. A training adds 0.03 of noise to a gain.
    All subspaces are like `rotation`, unless R's is given as `of_r`. Only the first `searched_layers` are searched.
    """
    rng = generator(seed, "search")
    searched = _with_at_most(EVALUATION_ROWS, rotation)
    occupation = np.arange(searched.rows) % TEST_OCCUPATIONS
    bootstrap = Bootstrap(occupation, ANALYSIS_SEED)
    layers = np.arange(0, searched_layers, every)

    curves = []
    for mechanism, peak in zip(MECHANISMS, peaks, strict=True):
        # A row is a hit wherever the IIA is above its difficulty.
        difficulty = rng.random(searched.rows) - rng.normal(0, 0.05, TEST_OCCUPATIONS)[occupation]
        distances = (layers / LAYERS - peak) / peak_width
        bell = np.exp(-(distances**2) / 2) + rng.normal(0, 0.05, len(layers))
        iias = UNINTERVENED_IIA + PEAK_GAIN * bell * rotation.share / TRAINED.share
        hits = difficulty[:, None] < iias  # [rows, layers]
        unintervened_hits = np.broadcast_to(difficulty[:, None] < UNINTERVENED_IIA, hits.shape)
        gains = bootstrap.difference(hits, unintervened_hits)
        curves.append(pd.DataFrame({"mechanism": mechanism, "layer": layers} | gains.named("advantage_none")))
    search = pd.concat(curves, ignore_index=True)

    # All other columns, such as whether training converged, are those of one training.
    trainings = []
    for truth in (rotation, rotation if of_r is None else of_r, rotation):
        training = _draw_das_row(G, UNEVEN, _with_at_most(EVALUATION_ROWS, truth), seed)
        trainings += [training | {"iia_text": 0.9, "search": "das"}] * len(layers)
    other_columns = pd.DataFrame(trainings).drop(columns=search.columns)
    tables = {
        "layer_search": search.join(other_columns),
        "positive_control": _draw_positive_control("search", rotation, seed),
    }
    return judge(claim, tables, seed)


def simulate_overlap(
    planted: tuple[str, str, str], claim: str, seed: int, rotation: Rotation = TRAINED, unread: str = ""
) -> list[Test]:
    """Judge the claim on subspaces of G, R and S that hold the `planted` directions, by their letters in AXES.

    The model never reads the variable of a mechanism that `unread` names.
    """
    rng = generator(seed, "overlap")
    answer_directions = torch.eye(len(AXES[ANSWER]), WIDTH, dtype=torch.float64)  # the first axes
    bases = {}
    for mechanism, letters in zip(MECHANISMS, planted, strict=True):
        by_seed = _draw_bases(letters, rotation.share, rng)
        bases[mechanism] = [project_out(basis, answer_directions) for basis in by_seed]

    overlap = tabulate_sharing(bases, WIDTH - len(answer_directions))
    overlap = overlap.set_index(["first", "second"]).add_prefix("projected_").reset_index()
    trainings = []
    for mechanism in overlap["first"]:
        weights = (0, 1, 0.5) if mechanism in unread else UNEVEN
        trainings.append(_draw_das_row(G, weights, _with_at_most(EVALUATION_ROWS, rotation), seed))
    tables = {
        "overlap": overlap.join(pd.DataFrame(trainings)),
        "positive_control": _draw_positive_control("overlap", rotation, seed),
    }
    return judge(claim, tables, seed)


def _draw_bases(letters: str, cosine: float, rng: np.random.Generator) -> torch.Tensor:
    """Draw [seeds, width, dimensions] orthonormal bases, which find each true direction with about this cosine.

    The other dimensions are random, as training leaves them from its start.
    """
    true_axes = [axis for letter in letters for axis in AXES[letter]]
    count = len(true_axes)
    vectors = rng.normal(0, WIDTH**-0.5, (SEEDS, WIDTH, DIMENSIONS))  # each of about unit length
    cosines = (cosine * rng.normal(1, 0.05, (SEEDS, count))).clip(0, 1)
    sines = np.sqrt(1 - cosines**2)

    # The first vectors become: sine * (the random vector) + cosine * (a true axis).
    vectors[:, :, :count] *= sines[:, None]
    vectors[:, true_axes, range(count)] += cosines
    return torch.as_tensor(torch.linalg.qr(torch.tensor(vectors)).Q)


def simulate_task(claim: str, seed: int, weight: float = 2, rotation: Rotation = TRAINED) -> list[Test]:
    """Judge the claim on a user's task, whose variable has this weight and whose pairs are in twelve groups."""
    rotation = _with_at_most(TASK_ROWS, rotation)
    das_row = _draw_das_row(G, (weight, 1, 0.5), rotation, seed)

    hits = generator(seed, "ability").random(rotation.rows) < das_row["iia_text"]
    groups = np.arange(rotation.rows) % TEST_OCCUPATIONS
    accuracy = Bootstrap(groups, ANALYSIS_SEED).share(hits)
    ability_row = {"n": rotation.rows, "chance": CHANCE} | accuracy.named("accuracy")
    tables = {
        "task_accuracy": pd.DataFrame([ability_row]),
        "task_subspace": pd.DataFrame([das_row]),
        "task_control": _draw_positive_control("training", rotation, seed),
    }
    return CLAIMS[claim].rule(tables)


WEAK = {
    "a rotation that does nothing": NO_OP,
    "twelve steps": TWELVE_STEPS,
    "a loss that still falls": STILL_LEARNING,
}
NO_MECHANISMS = {
    "the word": THE_WORD,
    "the answer": THE_ANSWER,
    "one subspace that all share": SHARED,
    "the answer, and a little more": MOSTLY_THE_ANSWER,
    "the answer, in other directions than the options'": TURNED_ANSWER,
}
PEAKS_APART = (0.7, 0.45, 0.2)
ONE_PEAK = (0.45, 0.45, 0.45)

_recoverable = partial(Case, "mechanisms_recoverable")
_dominates = partial(Case, "no_mechanism_dominates")
_apart = partial(Case, "mechanisms_peak_apart")
_distinct = partial(Case, "r_distinct_g_s_overlap")
_task = partial(Case, "task_subspace")
CASES = [
    _recoverable("weights 3, 3 and 3", "true", partial(simulate_mechanisms, (3, 3, 3))),
    _recoverable("weights 2, 1 and 0.5", "true", partial(simulate_mechanisms, UNEVEN)),
    _recoverable(
        "an unread copy of each variable", "true", partial(simulate_mechanisms, UNEVEN, rotation=Rotation(permuted=1))
    ),
    _recoverable("noise", "false", partial(simulate_mechanisms, (0, 0, 0))),
    _recoverable("G alone", "false", partial(simulate_mechanisms, (3, 0, 0))),
    _recoverable(
        "a dormant R, which training wakes", "false", partial(simulate_mechanisms, (2, 0, 1), of_r=Rotation(written=3))
    ),
    _recoverable(
        "training builds most of R's effect", "false", partial(simulate_mechanisms, UNEVEN, of_r=Rotation(written=2))
    ),
    _recoverable("R's subspace carries 0.45", "false", partial(simulate_mechanisms, UNEVEN, of_r=Rotation(share=0.45))),
    _recoverable("G copies any pronoun", "false", partial(simulate_mechanisms, UNEVEN, binds=(0, 0))),
    _recoverable("G binds in one order only", "false", partial(simulate_mechanisms, UNEVEN, binds=(1, 0))),
    *(
        _recoverable(name, "false", partial(simulate_mechanisms, UNEVEN, rotation=truth))
        for name, truth in NO_MECHANISMS.items()
    ),
    _recoverable("R's subspace alone is the answer", "false", partial(simulate_mechanisms, UNEVEN, of_r=THE_ANSWER)),
    *(
        _recoverable(name, "unknowable", partial(simulate_mechanisms, UNEVEN, rotation=weak))
        for name, weak in WEAK.items()
    ),
    _recoverable("36 rows", "unknowable", partial(simulate_mechanisms, UNEVEN, rotation=FEW_ROWS)),
    _recoverable("the protocol table1", "unknowable", partial(simulate_mechanisms, (3, 3, 3), protocol="table1")),
    _dominates("weights 2, 1 and 0.5", "true", partial(simulate_mechanisms, UNEVEN)),
    _dominates("G alone", "false", partial(simulate_mechanisms, (3, 0, 0))),
    _dominates("weights 2.2, 0.5 and 0.5", "false", partial(simulate_mechanisms, (2.2, 0.5, 0.5))),
    _dominates("one mechanism copies any pronoun", "false", partial(simulate_mechanisms, (2, 2, 0), binds=(0, 0))),
    _dominates("noise", "false", partial(simulate_mechanisms, (0, 0, 0))),
    _dominates("36 rows", "unknowable", partial(simulate_mechanisms, UNEVEN, rotation=FEW_ROWS)),
    _apart("peaks at 0.2, 0.45 and 0.7 of the depth", "true", partial(simulate_search, PEAKS_APART)),
    _apart("one peak for all", "false", partial(simulate_search, ONE_PEAK)),
    _apart("one plateau for all", "false", partial(simulate_search, ONE_PEAK, peak_width=1)),
    _apart(
        "the word at the first layer and the answer at the last",
        "false",
        partial(simulate_search, (0, 1, 0), rotation=THE_WORD, of_r=THE_ANSWER),
    ),
    _apart("training builds R's peak", "false", partial(simulate_search, PEAKS_APART, of_r=Rotation(written=4))),
    _apart(
        "peaks two layers apart, in a search of three",
        "false",
        partial(simulate_search, (0, 2 / LAYERS, 0), peak_width=0.01, every=1, searched_layers=3),
    ),
    _apart("a rotation that does nothing", "unknowable", partial(simulate_search, PEAKS_APART, rotation=NO_OP)),
    _apart("twelve steps", "unknowable", partial(simulate_search, PEAKS_APART, rotation=TWELVE_STEPS)),
    _apart("36 rows", "unknowable", partial(simulate_search, PEAKS_APART, rotation=FEW_ROWS)),
    _distinct(
        "G and S share four directions, and R has its own", "true", partial(simulate_overlap, ("ab", "cd", "ab"))
    ),
    _distinct("the same, and all hold the answer", "true", partial(simulate_overlap, ("!ab", "!cd", "!ab"))),
    _distinct("all are distinct", "false", partial(simulate_overlap, ("a", "b", "c"))),
    _distinct("all are one", "false", partial(simulate_overlap, ("ab", "ab", "ab"))),
    _distinct("G and S share only the answer", "false", partial(simulate_overlap, ("!a", "bc", "!d"))),
    _distinct("noise", "false", partial(simulate_overlap, ("", "", ""))),
    _distinct("R has its own directions, unread", "false", partial(simulate_overlap, ("ab", "cd", "ab"), unread="R")),
    _distinct("S has G's directions, unread", "false", partial(simulate_overlap, ("ab", "cd", "ab"), unread="S")),
    *(
        _distinct(name, "unknowable", partial(simulate_overlap, ("ab", "cd", "ab"), rotation=weak))
        for name, weak in WEAK.items()
    ),
    _task("a weight of 2", "true", simulate_task),
    _task("a task that the model cannot do", "false", partial(simulate_task, weight=0)),
    _task("training builds most of the effect", "false", partial(simulate_task, rotation=Rotation(written=4))),
    _task("the subspace carries 0.45", "false", partial(simulate_task, rotation=Rotation(share=0.45))),
    _task("twelve steps", "unknowable", partial(simulate_task, rotation=TWELVE_STEPS)),
]
