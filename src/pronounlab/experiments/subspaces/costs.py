"""The work of training and scoring rotations."""

from typing import Any

from pronounlab.experiments.costs import Run, Work, dataset_rows, row_tokens
from pronounlab.methods.settings import Schedule
from pronounlab.tasks.pronouns.mechanisms import Site

SHARED_PASS = 1024  # tokens, up to which several rotations take their steps together
PREPARING = 8  # factorisations that a rotation's start and its end are worth


def search(run: Run) -> Work:
    settings, split = run.settings.search, run.settings.split
    rows = (
        dataset_rows(run.settings, settings.rows, 3 * (1 - split.validation - split.test)),
        dataset_rows(run.settings, settings.evaluation_rows, 3 * split.validation),
    )
    above = 1 - (int(run.wildcards["layer"]) + 1) / run.shape.layers
    return _align(run, settings, run.settings.site, rows, 3, settings.seeds + settings.permuted, above)


def train(run: Run) -> Work:
    settings = run.settings.training
    rows = _full_rows(run, settings)
    work = _align(run, settings, run.settings.site, rows, 1, settings.seeds + settings.permuted)
    # Freezing copies a third of the paper's rotations, and all of those under `interchange`.
    copies = 2 if run.settings.protocol == "interchange" else 4 / 3
    return work._replace(stored=copies * (1 + settings.permuted) * 4 * run.shape.width**2)


def overlap(run: Run) -> Work:
    settings = run.settings.overlap
    rows = _full_rows(run, settings)
    return _align(run, settings, "response", rows, 3, settings.seeds)


def transfer(run: Run) -> Work:
    """Each of three rotations, at a layer of its own, on three datasets."""
    rows = 9 * dataset_rows(run.settings, run.settings.transfer.rows, run.settings.split.test)
    reads = rows * (6 + run.settings.das.random_subspaces)
    resumed = suffix(run.settings, run.settings.site) / 2
    return Work("patching", rows * (1.6 * row_tokens(run.settings) - resumed) + reads * resumed, reads)


def inference(run: Run) -> Work:
    settings = run.settings.inference_search
    rows = 4 * dataset_rows(run.settings, settings.rows, 2)  # with their sources and the other sources
    reads = rows * run.shape.layers / settings.every
    return Work("patching", 1.5 * rows * row_tokens(run.settings) + reads / 2, reads)


def suffix(condition: Any, site: Site) -> float:
    """The tokens of a row from its site on."""
    return 1 if site == "response" else row_tokens(condition)


def _full_rows(run: Run, schedule: Schedule) -> tuple[float, float]:
    """Those of one dataset that train, from all but the test occupations, and those that test."""
    condition, test = run.settings, run.settings.split.test
    return dataset_rows(condition, schedule.rows, 1 - test), dataset_rows(condition, schedule.evaluation_rows, test)


def _align(
    run: Run, schedule: Schedule, site: Site, rows: tuple[float, float], mechanisms: int, each: int, above: float = 0.6
) -> Work:
    """`each` rotations for each mechanism, with a share of the blocks `above` their layer. `rows` train and test."""
    condition, rotations = run.settings, mechanisms * each
    own, resumed = row_tokens(condition), suffix(condition, site) * above
    # Under `interchange` each mechanism has rows of its own, and a source is as long as its base.
    distinct = (rows[0] + rows[1]) * (mechanisms if condition.protocol == "interchange" else 1)
    recording = own - resumed + (own * (1 - above) if site == "response" else 0)
    examples = rotations * schedule.epochs * rows[0]
    reads = 2 * examples + rows[1] * (2 + mechanisms * (each + 4 + condition.das.random_subspaces))
    steps = examples / schedule.examples_per_step
    together = min(rotations, max(1, SHARED_PASS // (schedule.examples_per_step * suffix(condition, site))))
    return Work(
        "das",
        distinct * recording + mechanisms * rows[1] * own + reads * resumed,
        reads,
        passes=2 * above * steps / together,
        factorisations=steps * (1 if condition.das.parametrisation == "cayley" else 50) + PREPARING * rotations,
        recorded=distinct * (own - suffix(condition, site)) * above * run.shape.layers,
        again=examples * recording,
    )


def control(run: Run) -> Work:
    settings = getattr(run.settings, run.wildcards["schedule"])
    rows = _full_rows(run, settings)
    return _align(run, settings, "pronoun", rows, 1, 1, above=0.85)


def nouns(run: Run) -> Work:
    rows = 4 * dataset_rows(run.settings, run.settings.behaviour.rows, 3)
    return Work("scoring", rows * row_tokens(run.settings), rows)
