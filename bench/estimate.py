"""An estimate of the pronoun study's A100-hours, from counted operations. Nothing here was measured on a GPU."""

import math
from collections import defaultdict
from typing import NamedTuple

import pandas as pd

from bench.workloads import MAIN, STUDY
from pronounlab.model.catalogue import CATALOGUE, INFERENCE_ONLY, Shape
from pronounlab.model.loading import BATCH_SIZE
from pronounlab.settings.study import Condition

# Tokens under the prompt `choice` with one distractor: of a row, of those that it shares with no other row, and
# from the site on.
TOKENS, OWN_TOKENS, FROM_SITE = 90, 65, {"pronoun": 57, "response": 1}
TRAINING_ROWS, TEST_ROWS = 11_520, 2_880  # of a dataset on RUFF


class Card(NamedTuple):
    model_rate: float = 0.4 * 312e12  # of an A100's peak in bfloat16
    factor_rate: float = 0.15 * 19.5e12  # of its peak in float32, for an LU factorisation
    block_seconds: float = 1e-3  # the least that a pass through a block and back takes, however few its tokens
    job_seconds: float = 45  # to start Python and load a model


ARITHMETIC_ALONE = Card(factor_rate=math.inf, block_seconds=0, job_seconds=0)


def hours(shape: Shape, inference_only: bool, condition: Condition, controls: bool, card: Card) -> dict[str, float]:
    """By stage. An edited layer is taken to lie halfway up, and a sharded model to use one card at a time."""
    token, search, training = 2 * shape.parameters / card.model_rate, condition.search, condition.training
    resumed, stages = FROM_SITE[condition.site] * token / 2, defaultdict[str, float](float)
    stages["mixture"] = 3 * (condition.mixture.rows or 0) * (OWN_TOKENS * token + resumed) + card.job_seconds
    if "behaviour" in condition.stages:
        counts = condition.behaviour.distractors if controls else [0, 1]
        stages["behaviour"] = (condition.behaviour.rows or 0) * sum(OWN_TOKENS + 12 * (n - 1) for n in counts) * token
    stages["behaviour"] += 180 * 6 * OWN_TOKENS * token + 2 * card.job_seconds
    if inference_only:
        stages["search"] = (
            3 * (condition.inference_search.rows or 0) * (TOKENS + shape.layers / 4) * token + card.job_seconds
        )
        gpus = -(-2.2 * shape.parameters // 80e9)
        return {stage: seconds * gpus / 3600 for stage, seconds in stages.items()}

    def trained(rows: int, epochs: int, examples: int, runs: int) -> float:
        together = min(runs, max(1, BATCH_SIZE["cuda"] // (examples * FROM_SITE[condition.site])))
        step = max(2 * examples * resumed, card.block_seconds * shape.layers / 2 / together)
        step += 2 / 3 * shape.width**3 / card.factor_rate
        return runs * epochs * rows / examples * step

    def scored(rows: int, rotations: int) -> float:
        passes = 1 + rotations * (3 + condition.das.random_subspaces if controls else 1) + controls
        return rows * (OWN_TOKENS * token + passes * resumed)

    shared = 3 if condition.protocol == "interchange" else 1  # recordings for the three mechanisms
    layer = trained(search.rows or 0, search.epochs, search.examples_per_step, 3 * (1 + controls))
    layer += shared * ((search.rows or 0) * OWN_TOKENS * token + scored(search.evaluation_rows or 0, 3 // shared))
    stages["search"] = len(range(0, shape.layers, search.every)) * (layer + card.job_seconds)
    rotation = trained(TRAINING_ROWS, training.epochs, training.examples_per_step, 1 + controls * training.seeds)
    rotation += TRAINING_ROWS * OWN_TOKENS * token + shared * scored(TEST_ROWS, 1)
    stages["das"] = 9 // shared * (rotation + card.job_seconds)
    stages["transfer"] = 3 * scored(3 * TEST_ROWS, 1) + card.job_seconds
    if condition.protocol == "interchange":
        overlap = condition.overlap
        stages["overlap"] = trained(overlap.rows or 0, overlap.epochs, overlap.examples_per_step, 3 * overlap.seeds)
    if "heads" in condition.stages:
        heads = condition.heads
        variants = (shape.layers * shape.width / 128 + heads.top * (heads.draws + 3)) / 2  # each forks halfway up
        stages["heads"] = (2 + controls) * (heads.rows * variants * token + 2 * card.job_seconds)
    return {stage: seconds / 3600 for stage, seconds in stages.items()}


def main() -> None:
    studies = {
        "the paper's study": ([MAIN], False, Card()),
        "its products with the weights alone": ([MAIN], False, ARITHMETIC_ALONE),
        "config.yaml": (list(STUDY.conditions.values()), True, Card()),
    }
    for name, (conditions, controls, card) in studies.items():
        total = pd.DataFrame(
            hours(CATALOGUE[model.name], model.name in INFERENCE_ONLY, condition, controls, card)
            for condition in conditions
            for model in condition.models
        ).sum()
        print(f"{name}: {total.sum():.0f} hours;", ", ".join(f"{stage} {part:.1f}" for stage, part in total.items()))


if __name__ == "__main__":
    main()
