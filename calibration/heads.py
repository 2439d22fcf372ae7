"""Simulate attention heads with known effects, under noise that is larger for some heads than for others."""

from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from calibration.case import (
    ANALYSIS_SEED,
    BASE_ACCURACY,
    HEADS,
    OCCUPATIONS,
    TEST_OCCUPATIONS,
    Case,
    judge,
    simulate_base_accuracy,
)
from pronounlab.experiments.heads.controls import compare_ablations
from pronounlab.experiments.heads.locality import locality
from pronounlab.methods.intervals import Bootstrap
from pronounlab.methods.sampling import generator
from pronounlab.methods.verdicts import Test

#: So many sets of other heads are ablated as a control.
DRAWS = 20
#: The top 5% of the heads are ablated.
ABLATED_HEADS = 52
#: Each head that works against a route has this effect, in nats.
OPPOSING_EFFECT = -0.3


class Route(NamedTuple):
    """The truth about one route. All effects are in nats."""

    heads: int  # how many have an effect
    effect: float  # the mean effect of patching one of those. The noise of a row is about 0.02.
    zeroed: float = -1.5  # the change in the margin when its top heads are set to zero
    resampled: float = -1.5  # the same, when they get their outputs from another row
    matched: float = 0  # the same for other heads of their layers, in either way
    margin: float = 2  # the mean margin of its clean run
    other_order: float = 1  # the factor on those changes in its corrupt run
    opposing: int = 0  # how many heads work against it


LOCAL = Route(heads=5, effect=0.2)
FORTY = Route(heads=40, effect=0.05)
FORTY_FAINT = Route(heads=40, effect=0.008)
SPREAD = Route(heads=HEADS, effect=0.01)
NOISE = Route(heads=0, effect=0, zeroed=0, resampled=0)
#: Accuracy rises from about 0.5 to 0.9, as in the paper's two models that show it.
COMPETING = SPREAD._replace(zeroed=2.2, resampled=2.2, margin=0)
#: The distractor wins, until ablation leaves the model guessing.
FLATTENED = COMPETING._replace(margin=-2.2)


def simulate_routes(
    concept: Route, token: Route, claim: str, seed: int, rows: int = 50, with_distractor: float = BASE_ACCURACY
) -> list[Test]:
    """Draw the tables `head_routes` and `head_controls` for these two routes, and judge the claim on them.

    `with_distractor` is the model's accuracy with one distractor.
    """
    route_rows = []
    control_rows = []
    for name, route in {"concept": concept, "token": token}.items():
        patched = Route(route.heads, route.effect, opposing=route.opposing)
        route_rows.append({"route": name, "n": rows} | _draw_locality(name, patched, rows, seed))
        control_rows += _draw_ablations(name, route, rows, generator(seed, f"ablated {name} heads"))
    tables = {
        "base_accuracy": simulate_base_accuracy(seed, with_distractor),
        "head_routes": pd.DataFrame(route_rows).assign(distractors=1),
        "head_controls": pd.DataFrame(control_rows).assign(distractors=1),
    }
    return judge(claim, tables, seed)


@lru_cache(16)
def _draw_locality(name: str, route: Route, rows: int, seed: int) -> dict[str, Any]:
    """Draw the patches of the route's heads, and measure how local it is."""
    changes = _draw_patches(route, rows, generator(seed, f"patched {name} heads"))
    occupations = pd.Series(np.arange(rows) % (OCCUPATIONS - TEST_OCCUPATIONS))
    return locality(changes, occupations, ANALYSIS_SEED)


def _draw_patches(route: Route, rows: int, rng: np.random.Generator) -> np.ndarray:
    """Draw [rows, heads]: the change in log-probability when one head is patched."""
    true_effects = np.zeros(HEADS)
    true_effects[: route.heads] = route.effect * rng.uniform(0.5, 1.5, route.heads)
    true_effects[HEADS - route.opposing :] = OPPOSING_EFFECT
    row_strengths = rng.normal(1, 0.5, (rows, 1))
    noise = rng.normal(0, 0.02, (rows, HEADS))
    head_noisiness = rng.lognormal(0, 0.5, HEADS)
    return true_effects * row_strengths + noise * head_noisiness


def _draw_ablations(name: str, route: Route, rows: int, rng: np.random.Generator) -> list[dict[str, Any]]:
    """Draw the route's two rows of `head_controls`, in which its top heads are zeroed and resampled."""
    occupation = np.arange(rows) % TEST_OCCUPATIONS
    occupation_biases = rng.normal(0, 0.5, TEST_OCCUPATIONS)
    clean_margins = occupation_biases[occupation] + rng.normal(route.margin, 1.4, rows)

    table = []
    for ablation, top_change in {"zero": route.zeroed, "resample": route.resampled}.items():
        matched_changes = rng.normal(route.matched, 0.1, DRAWS)
        changes = np.array([top_change, *matched_changes])[:, None]
        occupation_strengths = rng.normal(1, 0.3, TEST_OCCUPATIONS)
        effects = changes * occupation_strengths[occupation]  # [1 + draws, rows]
        clean_noise, corrupt_noise = rng.normal(0, 0.5, (2, *effects.shape))

        # Of the corrupt run only differences are read, so it can have the clean run's margins.
        margins = np.vstack([clean_margins, clean_margins + effects + clean_noise])
        corrupt_margins = np.vstack([clean_margins, clean_margins + route.other_order * effects + corrupt_noise])
        comparison = compare_ablations(margins, corrupt_margins, Bootstrap(occupation, ANALYSIS_SEED))
        table.append({"route": name, "ablation": ablation, "heads": ABLATED_HEADS} | comparison)
    return table


_local = partial(Case, "concept_local_token_spread")
_compete = partial(Case, "routes_compete")
CASES = [
    _local("five heads, and all heads", "true", partial(simulate_routes, LOCAL, SPREAD)),
    _local("forty heads, and all heads", "true", partial(simulate_routes, FORTY, SPREAD)),
    _local("both are spread", "false", partial(simulate_routes, SPREAD, SPREAD)),
    _local("both are local", "false", partial(simulate_routes, LOCAL, LOCAL)),
    _local("the token route is forty faint heads", "false", partial(simulate_routes, LOCAL, FORTY_FAINT)),
    _local("the token route is noise", "false", partial(simulate_routes, LOCAL, NOISE)),
    _local(
        "any heads of those layers would do", "false", partial(simulate_routes, LOCAL._replace(matched=-1.5), SPREAD)
    ),
    _local(
        "the concept heads copy the latest pronoun",
        "false",
        partial(simulate_routes, LOCAL._replace(other_order=-1), SPREAD),
    ),
    _local(
        "both are spread, and five heads oppose one",
        "false",
        partial(simulate_routes, SPREAD._replace(opposing=5), SPREAD),
    ),
    _local("the concept route is forty faint heads", "unknowable", partial(simulate_routes, FORTY_FAINT, SPREAD)),
    _local("twelve rows", "unknowable", partial(simulate_routes, LOCAL, SPREAD, rows=12)),
    _compete("ablation adds 2.2 nats", "true", partial(simulate_routes, LOCAL, COMPETING)),
    _compete(
        "the distractor wins, and ablation adds 4 nats",
        "true",
        partial(simulate_routes, LOCAL, FLATTENED._replace(zeroed=4, resampled=4), with_distractor=0.1),
    ),
    _compete(
        "ablation does nothing", "false", partial(simulate_routes, LOCAL, COMPETING._replace(zeroed=0, resampled=0))
    ),
    _compete("ablation does harm", "false", partial(simulate_routes, LOCAL, SPREAD._replace(margin=0))),
    _compete("ablation only flattens a wrong margin", "false", partial(simulate_routes, LOCAL, FLATTENED)),
    _compete("only zeros help", "false", partial(simulate_routes, LOCAL, COMPETING._replace(resampled=0))),
    _compete(
        "any heads of those layers help", "false", partial(simulate_routes, LOCAL, COMPETING._replace(matched=2.2))
    ),
    _compete("twelve rows", "unknowable", partial(simulate_routes, LOCAL, COMPETING, rows=12)),
]
