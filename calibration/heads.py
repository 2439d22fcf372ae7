"""Heads with known effects, under noise that is larger for some heads than for others."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from calibration.case import HEADS, OCCUPATIONS, TEST_OCCUPATIONS, Case, judge
from pronounlab.experiments.heads.controls import compare_ablations
from pronounlab.experiments.heads.locality import locality
from pronounlab.methods.intervals import Bootstrap
from pronounlab.methods.sampling import generator
from pronounlab.methods.verdicts import Test

DRAWS = 20


class Route(NamedTuple):
    heads: int  # that have an effect
    effect: float  # in nats, of each. The noise of a row is about 0.02.
    zeroed: float = -1.5  # the change in the margin when its top heads are ablated
    resampled: float = -1.5
    matched: float = 0  # the same for other heads of their layers


LOCAL, SPREAD, NOISE = Route(5, 0.2), Route(HEADS, 0.01), Route(0, 0, 0, 0)
#: Accuracy rises from about 0.5 to 0.9, as in the paper's two models that show it.
COMPETING = SPREAD._replace(zeroed=2.2, resampled=2.2)


def routes(concept: Route, token: Route, claim: str, seed: int, rows: int = 50) -> list[Test]:
    rng, summaries, ablations = generator(seed, "heads"), [], []
    for name, route in {"concept": concept, "token": token}.items():
        effects = np.zeros(HEADS)
        effects[: route.heads] = route.effect * rng.uniform(0.5, 1.5, route.heads)
        changes = effects * rng.normal(1, 0.5, (rows, 1)) + rng.normal(0, 0.02, (rows, HEADS)) * rng.lognormal(
            0, 0.5, HEADS
        )
        occupations = pd.Series(np.arange(rows) % (OCCUPATIONS - TEST_OCCUPATIONS))
        summaries.append({"route": name, "n": rows} | locality(changes, occupations, 0))
        occupation = np.arange(rows) % TEST_OCCUPATIONS
        base = rng.normal(0, 0.5, TEST_OCCUPATIONS)[occupation] + rng.normal(2 * (name == "concept"), 1.4, rows)
        for ablation, change in {"zero": route.zeroed, "resample": route.resampled}.items():
            means = np.array([change, *rng.normal(route.matched, 0.1, DRAWS)])[:, None]
            ablated = (
                base + means * rng.normal(1, 0.3, TEST_OCCUPATIONS)[occupation] + rng.normal(0, 0.5, (1 + DRAWS, rows))
            )
            row = compare_ablations(np.vstack([base, ablated]), Bootstrap(occupation, 0))
            ablations.append({"route": name, "ablation": ablation, "heads": 52} | row)
    tables = {"head_routes": summaries, "head_controls": ablations}
    return judge(claim, {name: pd.DataFrame(table).assign(distractors=1) for name, table in tables.items()}, seed)


_local, _compete = partial(Case, "concept_local_token_spread"), partial(Case, "routes_compete")
CASES = [
    _local("five heads, and all heads", "true", partial(routes, LOCAL, SPREAD)),
    _local("forty heads, and all heads", "true", partial(routes, Route(40, 0.05), SPREAD)),
    _local("both are spread", "false", partial(routes, SPREAD, SPREAD)),
    _local("both are local", "false", partial(routes, LOCAL, LOCAL)),
    _local("the token route is forty faint heads", "false", partial(routes, LOCAL, Route(40, 0.008))),
    _local("the token route is noise", "false", partial(routes, LOCAL, NOISE)),
    _local("any heads of those layers would do", "false", partial(routes, LOCAL._replace(matched=-1.5), SPREAD)),
    _local("the concept route is forty faint heads", "unknowable", partial(routes, Route(40, 0.008), SPREAD)),
    _local("twelve rows", "unknowable", partial(routes, LOCAL, SPREAD, rows=12)),
    _compete("ablation adds 2.2 nats", "true", partial(routes, LOCAL, COMPETING)),
    _compete("ablation does nothing", "false", partial(routes, LOCAL, SPREAD._replace(zeroed=0, resampled=0))),
    _compete("ablation does harm", "false", partial(routes, LOCAL, SPREAD)),
    _compete("only zeros help", "false", partial(routes, LOCAL, COMPETING._replace(resampled=0))),
    _compete("any heads of those layers help", "false", partial(routes, LOCAL, COMPETING._replace(matched=2.2))),
    _compete("twelve rows", "unknowable", partial(routes, LOCAL, COMPETING, rows=12)),
]
