"""Models whose logits are a weighted vote of the three mechanisms, and rotations of known quality."""

from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy.special import log_softmax

from calibration.case import CLAIMS, LAYERS, OCCUPATIONS, PRONOUNS, TEST_OCCUPATIONS, Case, judge
from pronounlab.experiments.subspaces.nouns import compare_orders
from pronounlab.methods.angles import project_out, sharing
from pronounlab.methods.controls import measure, tabulate_answers
from pronounlab.methods.convergence import convergence, spread
from pronounlab.methods.intervals import Bootstrap
from pronounlab.methods.sampling import generator
from pronounlab.methods.verdicts import Test

Weights = tuple[float, float, float]  # of G, R and S, in nats
UNEVEN: Weights = (2, 1, 0.5)
ONE_HOT = np.eye(3)


class Rotation(NamedTuple):
    share: float = 0.85  # of the whole vector's effect
    written: float = 0  # nats that it adds to the label, and that its complement takes off again
    earlier: float = 1  # of its final effect, before the training's last part
    turn: float = 4  # radians
    rows: int = 2880
    permuted: float = 0.4  # the IIA of its twin


TRAINED, NO_OP = Rotation(), Rotation(share=0, turn=0.004)
TWELVE_STEPS = Rotation(share=0.3, earlier=0.7, turn=0.1)
STILL_LEARNING = Rotation(share=0.35, earlier=0.5)
FEW_ROWS = Rotation(rows=36)


@lru_cache(64)
def align(mechanism: int, weights: Weights, rotation: Rotation, seed: int, carried: float = 0.9) -> dict[str, Any]:
    """A row of `das`. The layer has `carried` of the text's effect. Weights vary by 30% between occupations."""
    rng = generator(seed, f"{mechanism} {weights} {rotation}")
    n, occupation = rotation.rows, np.arange(rotation.rows) % TEST_OCCUPATIONS
    g = rng.integers(3, size=n)
    values = np.stack([g, (g + rng.integers(1, 3, n)) % 3, occupation % 3])
    base, step = values[mechanism], rng.integers(1, 3, n)
    source, other = (base + step) % 3, (base - step) % 3
    own = np.array(weights)[:, None, None] * rng.normal(1, 0.3, (3, TEST_OCCUPATIONS, 1))[:, occupation]
    none = (
        (own * ONE_HOT[values]).sum(0)
        + rng.normal(0, 0.5, (TEST_OCCUPATIONS, 3))[occupation]
        + rng.normal(0, 1, (n, 3))
    )
    text, elsewhere = (
        own[mechanism] * (ONE_HOT[x] - ONE_HOT[base]) + rng.normal(0, 0.3, (n, 3)) for x in (source, other)
    )
    written, full = rotation.written * (ONE_HOT[source] - ONE_HOT[base]), carried * text
    swapped = rotation.share * full + written
    changes = {"none": 0, "text": text, "full": full, "complement": full - swapped, "random": 0.1 * full}
    changes["other_source"] = rotation.share * carried * elsewhere + rotation.written * (ONE_HOT[other] - ONE_HOT[base])
    pairs = pd.DataFrame({"base_value": PRONOUNS[base], "source_value": PRONOUNS[source], "label": PRONOUNS[source]})

    def answers(scale: float, **controls: Any) -> pd.DataFrame:
        every = {"none": 0, "subspace": scale * swapped, **controls}
        return tabulate_answers(pairs, {name: log_softmax(none + x, -1) for name, x in every.items()}, list(PRONOUNS))

    first = answers(1, **changes).assign(occupation=occupation, hit_permuted=rng.random(n) < rotation.permuted)
    row = {"mechanism": "GRS"[mechanism], "layer": LAYERS // 2} | measure(first, 0, "occupation")
    row |= spread([first, *map(answers, rng.normal(1, 0.03, 2))])
    return row | convergence(answers(rotation.earlier), first, rotation.turn, Bootstrap(occupation, 0))


def control(schedule: str, rotation: Rotation, seed: int) -> pd.DataFrame:
    """The easiest case. Only a schedule that does next to nothing fails it."""
    easy = rotation._replace(share=0.9 * (rotation.turn > 0.01), written=0, rows=min(rotation.rows, 500))
    return pd.DataFrame([align(0, (3, 0, 0), easy, seed, carried=1) | {"schedule": schedule}])


def mechanisms(
    weights: Weights,
    claim: str,
    seed: int,
    rotation: Rotation = TRAINED,
    of_r: Rotation | None = None,
    binds: tuple[float, float] = (1, 1),
    protocol: str = "interchange",
) -> list[Test]:
    """`binds` is the share of G's weight that follows the nouns, in each order of the sentences."""
    das = pd.DataFrame(align(at, weights, own, seed) for at, own in enumerate([rotation, of_r or rotation, rotation]))
    occupation = np.arange(min(rotation.rows, 1620)) % OCCUPATIONS
    rng, margins = generator(seed, "nouns"), {}
    for order, share in zip(("far", "near"), binds, strict=True):
        plain, noise = rng.normal(weights[0], 1.4, len(occupation)), rng.normal(0, 0.5, len(occupation))
        own = 2 * share * weights[0] * rng.normal(1, 0.3, OCCUPATIONS) + rng.normal(0, 0.2, OCCUPATIONS)
        margins[order] = plain, plain - own[occupation] + noise
    tables = {"das": das, "noun_exchange": compare_orders(margins, Bootstrap(occupation, 0))}
    return judge(claim, tables | {"positive_control": control("training", rotation, seed)}, seed, protocol)


def search(peaks: Weights, claim: str, seed: int, rotation: Rotation = TRAINED, width: float = 0.12) -> list[Test]:
    """Each mechanism's gain in IIA is a bell of height 0.6 over the depth. A training adds 0.03 of noise to it."""
    rng, n, rows = generator(seed, "search"), min(rotation.rows, 500), []
    bootstrap = Bootstrap(occupation := np.arange(n) % TEST_OCCUPATIONS, 0)
    trained = align(0, UNEVEN, rotation._replace(rows=n), seed) | {"iia_text": 0.9, "search": "das"}
    for mechanism, peak in zip("GRS", peaks, strict=True):
        ease, layers = rng.random(n) - rng.normal(0, 0.05, TEST_OCCUPATIONS)[occupation], np.arange(0, LAYERS, 2)
        bell = np.exp(-(((layers / LAYERS - peak) / width) ** 2) / 2) + rng.normal(0, 0.05, len(layers))
        hits = ease[:, None] < 0.2 + 0.6 * bell * rotation.share / TRAINED.share
        gains = bootstrap.difference(hits, np.broadcast_to(ease[:, None] < 0.2, hits.shape))
        rows.append(pd.DataFrame({"mechanism": mechanism, "layer": layers} | gains.named("advantage_none")))
    table = pd.concat(rows, ignore_index=True)
    table = table.join(pd.DataFrame([trained] * len(table)).drop(columns=table.columns))
    return judge(claim, {"layer_search": table, "positive_control": control("search", rotation, seed)}, seed)


def overlap(planted: tuple[str, str, str], claim: str, seed: int, rotation: Rotation = TRAINED) -> list[Test]:
    """Subspaces of 16 dimensions in 2,048. Each letter is two true directions, and `!` those of the answer itself.

    A seed finds each with a cosine of about the rotation's share. The other dimensions are left from its start.
    """
    rng, width, bases = generator(seed, "overlap"), 2048, {}
    axes = {letter: [2 * at, 2 * at + 1] for at, letter in enumerate("!abcd")}
    for mechanism, letters in zip("GRS", planted, strict=True):
        own = [axis for letter in letters for axis in axes[letter]]
        columns = rng.normal(0, width**-0.5, (3, width, 16))
        cosines = (rotation.share * rng.normal(1, 0.05, (3, len(own)))).clip(0, 1)
        columns[:, :, : len(own)] *= np.sqrt(1 - cosines**2)[:, None]
        columns[:, own, range(len(own))] += cosines
        answer = torch.eye(2, width, dtype=torch.float64)
        bases[mechanism] = [project_out(basis, answer) for basis in torch.linalg.qr(torch.tensor(columns)).Q]
    table = sharing(bases, width - 2).set_index(["first", "second"]).add_prefix("projected_").reset_index()
    table = table.assign(**align(0, UNEVEN, rotation._replace(rows=min(rotation.rows, 500)), seed))
    return judge(claim, {"overlap": table, "positive_control": control("overlap", rotation, seed)}, seed)


def task(claim: str, seed: int, weight: float = 2, rotation: Rotation = TRAINED) -> list[Test]:
    """With the 600 test pairs of `tracing.training`, in twelve groups."""
    rotation = rotation._replace(rows=min(rotation.rows, 600))
    row = align(0, (weight, 1, 0.5), rotation, seed)
    hits = generator(seed, "ability").random(rotation.rows) < row["iia_text"]
    ability = Bootstrap(np.arange(len(hits)) % TEST_OCCUPATIONS, 0).share(hits).named("accuracy")
    tables = {
        "task_accuracy": pd.DataFrame([{"n": len(hits), "chance": 1 / 3} | ability]),
        "task_subspace": pd.DataFrame([row]),
    }
    return CLAIMS[claim].rule(tables | {"task_control": control("training", rotation, seed)})


WEAK = {"a rotation that does nothing": NO_OP, "twelve steps": TWELVE_STEPS, "a loss that still falls": STILL_LEARNING}
_recoverable, _dominates = partial(Case, "mechanisms_recoverable"), partial(Case, "no_mechanism_dominates")
_apart, _distinct = partial(Case, "mechanisms_peak_apart"), partial(Case, "r_distinct_g_s_overlap")
_task = partial(Case, "task_subspace")
CASES = [
    _recoverable("weights 3, 3 and 3", "true", partial(mechanisms, (3, 3, 3))),
    _recoverable("weights 2, 1 and 0.5", "true", partial(mechanisms, UNEVEN)),
    _recoverable("an unread copy of each variable", "true", partial(mechanisms, UNEVEN, rotation=Rotation(permuted=1))),
    _recoverable("noise", "false", partial(mechanisms, (0, 0, 0))),
    _recoverable("G alone", "false", partial(mechanisms, (3, 0, 0))),
    _recoverable(
        "a dormant R, which training wakes", "false", partial(mechanisms, (2, 0, 1), of_r=Rotation(written=3))
    ),
    _recoverable("training builds most of R's effect", "false", partial(mechanisms, UNEVEN, of_r=Rotation(written=2))),
    _recoverable("R's subspace carries 0.45", "false", partial(mechanisms, UNEVEN, of_r=Rotation(share=0.45))),
    _recoverable("G copies any pronoun", "false", partial(mechanisms, UNEVEN, binds=(0, 0))),
    _recoverable("G binds in one order only", "false", partial(mechanisms, UNEVEN, binds=(1, 0))),
    *(_recoverable(name, "unknowable", partial(mechanisms, UNEVEN, rotation=own)) for name, own in WEAK.items()),
    _recoverable("36 rows", "unknowable", partial(mechanisms, UNEVEN, rotation=FEW_ROWS)),
    _recoverable("the protocol table1", "unknowable", partial(mechanisms, (3, 3, 3), protocol="table1")),
    _dominates("weights 2, 1 and 0.5", "true", partial(mechanisms, UNEVEN)),
    _dominates("G alone", "false", partial(mechanisms, (3, 0, 0))),
    _dominates("weights 2.2, 0.5 and 0.5", "false", partial(mechanisms, (2.2, 0.5, 0.5))),
    _dominates("noise", "false", partial(mechanisms, (0, 0, 0))),
    _dominates("36 rows", "unknowable", partial(mechanisms, UNEVEN, rotation=FEW_ROWS)),
    _apart("peaks at 0.2, 0.45 and 0.7 of the depth", "true", partial(search, (0.7, 0.45, 0.2))),
    _apart("one peak for all", "false", partial(search, (0.45, 0.45, 0.45))),
    _apart("one plateau for all", "false", partial(search, (0.45, 0.45, 0.45), width=1)),
    _apart("a rotation that does nothing", "unknowable", partial(search, (0.7, 0.45, 0.2), rotation=NO_OP)),
    _apart("twelve steps", "unknowable", partial(search, (0.7, 0.45, 0.2), rotation=TWELVE_STEPS)),
    _apart("36 rows", "unknowable", partial(search, (0.7, 0.45, 0.2), rotation=FEW_ROWS)),
    _distinct("G and S share four directions, and R has its own", "true", partial(overlap, ("ab", "cd", "ab"))),
    _distinct("the same, and all hold the answer", "true", partial(overlap, ("!ab", "!cd", "!ab"))),
    _distinct("all are distinct", "false", partial(overlap, ("a", "b", "c"))),
    _distinct("all are one", "false", partial(overlap, ("ab", "ab", "ab"))),
    _distinct("G and S share only the answer", "false", partial(overlap, ("!a", "bc", "!d"))),
    _distinct("noise", "false", partial(overlap, ("", "", ""))),
    *(_distinct(name, "unknowable", partial(overlap, ("ab", "cd", "ab"), rotation=own)) for name, own in WEAK.items()),
    _task("a weight of 2", "true", task),
    _task("a task that the model cannot do", "false", partial(task, weight=0)),
    _task("training builds most of the effect", "false", partial(task, rotation=Rotation(written=4))),
    _task("the subspace carries 0.45", "false", partial(task, rotation=Rotation(share=0.45))),
    _task("twelve steps", "unknowable", partial(task, rotation=TWELVE_STEPS)),
]
