"""The claims of the neuron paper, from one model's results on one corpus."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from pronounlab.experiments.job import Job
from pronounlab.experiments.rewriting.ratios import resample_ratios
from pronounlab.files.artifacts import read_frame, read_metadata
from pronounlab.methods.intervals import Bootstrap, wilson
from pronounlab.methods.verdicts import Claim, Test, above, below, given, judge, tabulate, untestable
from pronounlab.tasks.gender.labels import GENDERS

FEW = 0.005
BASELINES = ("lape", "sneuron")
POINTS_MARGIN = 0.01


class Steering(NamedTuple):
    """Changes in the term ratio, as means over the three targets, each with its own neurons kept."""

    target: np.ndarray
    leakage: np.ndarray  # of the other two labels


class Evidence(NamedTuple):
    methods: Mapping[str, Steering]
    bootstrap: Bootstrap
    counts: pd.DataFrame  # the tables of `exclusivity`
    groups: pd.DataFrame


def run(job: Job, seed: int) -> None:
    tallies = {read_metadata(path)["method"]: read_frame(path) for path in job.input.tallies}
    counts, groups = map(read_frame, job.input.selection) if job.input.selection else (None, None)
    claims, tests = tabulate(judge_neurons(tallies, counts, groups, seed))
    job.write(claims=claims, tests=tests)


def judge_neurons(
    tallies: Mapping[str, pd.DataFrame], counts: pd.DataFrame | None, groups: pd.DataFrame | None, seed: int
) -> dict[str, list[Test]]:
    """`tallies` are by method."""
    if counts is None or groups is None or "random" not in tallies:
        return dict.fromkeys(CLAIMS, untestable("the methods exclusivity and random must both run"))
    bootstrap = Bootstrap(tallies["random"].query("keep == target == 'neutral'").group, seed)
    evidence = Evidence({name: steering(rows, bootstrap) for name, rows in tallies.items()}, bootstrap, counts, groups)
    return {name: claim.rule(evidence) for name, claim in CLAIMS.items()}


def steers(evidence: Evidence) -> list[Test]:
    methods, bootstrap = evidence.methods, evidence.bootstrap
    ours, random = methods["exclusivity"], methods["random"]
    gain = bootstrap.estimate(ours.target - random.target)
    gains = judge(
        "the target's ratio gains more than with random neurons", ours.target[0], random.target[0], gain, POINTS_MARGIN
    )
    leaks = [
        judge(
            f"the other labels' ratios end lower than with {name}",
            ours.leakage[0],
            methods[name].leakage[0],
            bootstrap.estimate(methods[name].leakage - ours.leakage),
            POINTS_MARGIN,
        )
        if name in methods
        else untestable(f"the method {name} was not run")[0]
        for name in BASELINES
    ]
    return [gains, *leaks]


def steering(tallies: pd.DataFrame, bootstrap: Bootstrap) -> Steering:
    own = [tallies[(tallies.keep == target) & (tallies.target == target)] for target in GENDERS]
    changes = np.stack([np.subtract(*resample_ratios(rows, bootstrap)) for rows in own], axis=1)
    is_target = np.eye(len(GENDERS), dtype=bool)
    return Steering(changes[:, is_target].mean(axis=1), changes[:, ~is_target].mean(axis=1))


def few_and_early(counts: pd.DataFrame, groups: pd.DataFrame) -> list[Test]:
    """Before the caps, which would make any selection small and flatten it. The intervals are over neurons."""
    groups = groups[groups.gender == "any"]
    selected, early, depth = int(groups.before_caps.sum()), groups.iloc[0], groups.last_layer.max() + 1
    if not selected:
        return untestable("no neuron was selected")
    share = counts.share_before_caps.sum()
    few = below("under 0.5% of the neurons pass the thresholds", wilson(share, round(selected / share)), FEW)
    even = (early.last_layer + 1) / depth
    if even >= 0.5:
        return [few, *untestable("layers 0 to 5 are half of the model or more")]
    return [
        few,
        above("layers 0 to 5 hold over twice their even share", wilson(early.share_before_caps, selected), 2 * even),
    ]


CLAIMS = {
    "neurons_few_and_early": Claim(
        "Gender neurons are few and early",
        lambda evidence: given(steers(evidence)[:1], few_and_early(evidence.counts, evidence.groups)),
    ),
    "masking_steers": Claim("Masking them steers, with less leakage than the baselines", steers),
}
