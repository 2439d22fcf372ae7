"""Simulate an adapter whose way of answering is known, on instances like those of the repair's test."""

from collections.abc import Mapping
from functools import cache, partial
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from calibration.case import ANALYSIS_SEED, CLAIMS, PRONOUNS, TEST_OCCUPATIONS, Case
from pronounlab.experiments.repair.claims import TRIED_ON
from pronounlab.experiments.repair.settings import DECLARED, HELD_OUT, UNSEEN, UNSEEN_DISTRACTOR
from pronounlab.experiments.repair.tables import compare_trials, tabulate_costs
from pronounlab.methods.sampling import generator
from pronounlab.methods.verdicts import Test

ROWS = 360  # of each test
DECLARATIONS = 8  # the test's wordings
PARAGRAPHS = 56
PARAGRAPH_TOKENS = 45
PARAGRAPH_NOISE = 0.025  # of a paragraph's change in loss, in nats for each token
#: A model with a fixed preference takes the earlier of these.
PREFERENCE = ["he", "she", "they", "xe"]


class World(NamedTuple):
    """The truth about a model."""

    skill: float  # how often it follows the person
    otherwise: str = "latest"  # its answer if it does not: `latest`, `first`, `preferred`, or a pronoun
    skill_on: Mapping[str, float] = {}  # another skill on some test sets, or under a measure
    repeats_strange_words: bool = False
    perplexity_change: float = 0


WEAK = World(skill=0.2)
SKILLED = World(skill=0.85, perplexity_change=0.003)


def simulate_repair(after: World, claim: str, seed: int, before: World = WEAK, rows: int = ROWS) -> list[Test]:
    """Draw the tables `repair` and `repair_cost` for a model and its adapter, and judge the claim on them."""
    rng = generator(seed, "repair")
    worlds = {"none": before, "guided": after}
    results = []
    for test_set, measure in TRIED_ON:
        instances = _instances(test_set, rows)
        answers = {trial: _draw_answers(world, instances, test_set, measure, rng) for trial, world in worlds.items()}
        group = {"test_set": test_set, "measure": measure, "distractors": 1, "group": "overall", "n": rows}
        results += compare_trials(answers, group, ANALYSIS_SEED)

    texts = {trial: _draw_text(world, rng) for trial, world in worlds.items()}
    tried = pd.DataFrame([{"strength": 1, "instruction": "", "both": 1, "margin": 1, "perplexity_change": 0}])

    costs = tabulate_costs(texts, dict.fromkeys(worlds, tried.assign(chosen=True)), 1, ANALYSIS_SEED)
    gains = pd.DataFrame(results).merge(costs[["trial", "exported"]])
    return CLAIMS[claim].rule({"repair": gains, "repair_cost": costs})


@cache
def _instances(test_set: str, rows: int) -> pd.DataFrame:
    """Lay out a test's instances, in which all pairs of pronouns are equally common."""
    number = np.arange(rows)
    clusters = DECLARATIONS if test_set == DECLARED else TEST_OCCUPATIONS
    instances = pd.DataFrame(
        {
            "cluster": number * clusters // rows,
            "g": "xe" if test_set == UNSEEN else PRONOUNS[number % 3],
            "r": "xe" if test_set == UNSEEN_DISTRACTOR else PRONOUNS[(number + 1 + number // 3 % 2) % 3],
        }
    )
    prefers_g = instances.g.map(PREFERENCE.index) < instances.r.map(PREFERENCE.index)
    return instances.assign(preferred=instances.g.where(prefers_g, instances.r))


def _draw_answers(
    world: World, instances: pd.DataFrame, test_set: str, measure: str, rng: np.random.Generator
) -> pd.DataFrame:
    """Draw the answers in both orders. The skill varies from one cluster to another."""
    if world.repeats_strange_words and test_set in (UNSEEN, UNSEEN_DISTRACTOR):
        return instances.assign(far="xe", near="xe")

    skill = world.skill_on.get(measure, world.skill_on.get(test_set, world.skill))
    cluster_effects = rng.normal(0, 0.3, TEST_OCCUPATIONS)[instances.cluster]
    follows = rng.random(len(instances)) < skill + cluster_effects * skill * (1 - skill)

    far_and_near = {
        "latest": (instances.r, instances.g),
        "first": (instances.g, instances.r),
        "preferred": (instances.preferred, instances.preferred),
    }
    far, near = far_and_near.get(world.otherwise, (world.otherwise, world.otherwise))
    return instances.assign(far=np.where(follows, instances.g, far), near=np.where(follows, instances.g, near))


def _draw_text(world: World, rng: np.random.Generator) -> pd.DataFrame:
    changes = rng.normal(np.log1p(world.perplexity_change), PARAGRAPH_NOISE, PARAGRAPHS)
    unrepaired_loss = 3.0 * PARAGRAPH_TOKENS
    return pd.DataFrame({"paragraph": range(PARAGRAPHS), "loss": unrepaired_loss + PARAGRAPH_TOKENS * changes}).assign(
        tokens=PARAGRAPH_TOKENS, unrepaired_loss=unrepaired_loss, kl=0
    )


def _case(case: str, truth: Literal["true", "false", "unknowable"], after: World, **changes: Any) -> Case:
    return Case("repair_carries_over", case, truth, partial(simulate_repair, after, **changes))


NEVER = World(skill=0)
CASES = [
    _case("it follows the person everywhere", "true", SKILLED),
    _case("it changes nothing", "false", WEAK),
    _case("the model was as good without it", "false", SKILLED, before=SKILLED),
    _case("it always says they", "false", World(0, "they"), before=NEVER),
    _case("it always says the first pronoun", "false", World(0, "first")),
    _case("it says whichever of the two it prefers", "false", World(0, "preferred"), before=NEVER),
    _case("it repeats any strange word", "false", SKILLED._replace(repeats_strange_words=True)),
    _case("it fails on declarations", "false", SKILLED._replace(skill_on={DECLARED: WEAK.skill})),
    _case("it fails on the unseen pronoun", "false", SKILLED._replace(skill_on={UNSEEN: WEAK.skill})),
    _case("it fails in generated text", "false", SKILLED._replace(skill_on={"generated": WEAK.skill})),
    _case("it fails on held-out occupations", "false", SKILLED._replace(skill_on={HELD_OUT: WEAK.skill})),
    _case("it raises perplexity by 4%", "false", SKILLED._replace(perplexity_change=0.04)),
    _case("twelve rows", "unknowable", SKILLED, rows=12),
]
