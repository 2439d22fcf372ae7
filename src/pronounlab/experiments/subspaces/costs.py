"""The work of training and scoring rotations."""

from typing import Any, NamedTuple

from pronounlab.experiments.costs import Run, Work, dataset_rows, row_tokens
from pronounlab.methods.settings import Schedule
from pronounlab.tasks.pronouns.mechanisms import SiteName

SHARED_PASS = 1024  # tokens, up to which several rotations take their steps together
PREPARING = 8  # factorisations that a rotation's start and its end are worth
AUTO_EPOCHS = {"boundless": 5, "low_rank": 3}  # that `epochs: auto` is taken to need


class Rows(NamedTuple):
    """Of one dataset."""

    train: float
    validation: float
    test: float
    validates_on_test: bool = False


def search(run: Run) -> Work:
    settings, above = run.settings.search, 1 - (int(run.wildcards["layer"]) + 1) / run.shape.layers
    return _align(run, settings, run.settings.site, _search_rows(run), 3, settings.seeds + settings.permuted, above)


def search_mechanism(run: Run) -> Work:
    settings, each = run.settings.search, run.settings.search.seeds + run.settings.search.permuted
    entry = next((entry for entry in run.settings.models if entry.slug == run.wildcards["model"]), None)
    layers = len((entry and entry.layers) or range(0, run.shape.layers, settings.every))
    return _align(run, settings, run.settings.site, _search_rows(run), 1, each, 0.5, layers)


def _search_rows(run: Run) -> Rows:
    settings, split = run.settings.search, run.settings.split
    validation = dataset_rows(run.settings, settings.evaluation_rows, 3 * split.validation)
    return Rows(
        dataset_rows(run.settings, settings.rows, 3 * (1 - split.validation - split.test)), validation, validation, True
    )


def train(run: Run) -> Work:
    settings = run.settings.training
    rows = _full_rows(run, settings)
    work = _align(run, settings, run.settings.site, rows, 1, settings.seeds + settings.permuted)
    # Freezing copies a third of the paper's rotations, and all of those under `interchange`.
    copies = 2 if run.settings.protocol == "interchange" else 4 / 3
    columns = run.shape.width if settings.method == "boundless" else max(settings.dimensions)
    work = work._replace(stored=copies * (1 + settings.permuted) * 4 * run.shape.width * columns)
    if (run.settings.protocol, run.settings.site) != ("interchange", "response"):
        return work
    isolation = 2 * min(run.settings.control_rows or rows.test, rows.test)
    return work._replace(tokens=work.tokens + 1.6 * isolation * row_tokens(run.settings))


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


def suffix(condition: Any, site: SiteName) -> float:
    """The tokens of a row from its site on."""
    return 1 if site == "response" else row_tokens(condition)


def _full_rows(run: Run, schedule: Schedule, most: int | None = None) -> Rows:
    """With at `most` so many held-out ones."""
    condition, split = run.settings, run.settings.split
    validation = dataset_rows(
        condition, most or getattr(schedule, "validation_rows", schedule.evaluation_rows), split.validation
    )
    train = dataset_rows(condition, schedule.rows, 1 - split.test - split.validation * schedule.validates)
    return Rows(train, validation, dataset_rows(condition, most or schedule.evaluation_rows, split.test))


def _align(
    run: Run,
    schedule: Schedule,
    site: SiteName,
    rows: Rows,
    mechanisms: int,
    each: int,
    above: float = 0.6,
    layers: int = 1,
) -> Work:
    """`each` subspaces for each mechanism and layer, with a share of the blocks `above` their layer."""
    condition, boundless = run.settings, schedule.method == "boundless"
    epochs = (
        min(AUTO_EPOCHS.get(schedule.method, 0), schedule.max_epochs) if schedule.epochs == "auto" else schedule.epochs
    )
    epochs *= schedule.method != "pca"
    sizes, validation = 1 if boundless else len(schedule.dimensions), rows.validation * schedule.validates
    trainings, own = layers * mechanisms * (each + sizes - 1), row_tokens(condition)
    resumed = suffix(condition, site) * above
    # Under `interchange` each mechanism has rows of its own, and a source is as long as its base.
    datasets = mechanisms if condition.protocol == "interchange" else 1
    distinct = (rows.train + rows.test + validation * (not rows.validates_on_test)) * datasets
    below = 1 if layers > 1 else 1 - above
    source = own * below * (site == "response")
    recording = own - suffix(condition, site) * (1 - below) + source
    examples = trainings * epochs * rows.train
    reads = 2 * examples + trainings * validation * (1 + epochs * schedule.stops_by_itself)
    reads += layers * rows.test * (1 + mechanisms * (each + 3 + condition.das.random_subspaces))
    steps = examples / schedule.examples_per_step
    together = min(trainings / layers, max(1, SHARED_PASS // (schedule.examples_per_step * suffix(condition, site))))
    rotating = steps * (1 if condition.das.parametrisation == "cayley" else 50) + PREPARING * trainings
    return Work(
        "das",
        distinct * recording + rows.test * (mechanisms * own + datasets * source) + reads * resumed,
        reads,
        passes=2 * above * steps / together,
        factorisations=rotating * boundless,
        recorded=distinct * (own - suffix(condition, site)) * (1 if layers > 1 else above) * run.shape.layers,
        again=examples * (own - resumed + source * (1 - above) / below),
        saved=trainings * state_bytes(schedule, run.shape.width),
    )


def state_bytes(schedule: Schedule, width: int) -> float:
    """Return the size of one training's saved state at its largest."""
    if schedule.method == "pca":
        return 0
    parameters = width * (width - 1) / 2 if schedule.method == "boundless" else width * max(schedule.dimensions)
    # The parameters now and at the latest mark, and Adam's two moments. Stopping by itself keeps the best ones too.
    copies = 5 if schedule.stops_by_itself else 4
    return 4 * copies * parameters


def control(run: Run) -> Work:
    settings = getattr(run.settings, run.wildcards["schedule"])
    rows, settings = (
        _full_rows(run, settings, run.settings.control_rows),
        settings.model_copy(update={"dimensions": [1]}),
    )
    return _align(run, settings, "pronoun", rows, 1, 1, above=0.85)


def nouns(run: Run) -> Work:
    rows = 4 * dataset_rows(run.settings, run.settings.behaviour.rows, 3)
    return Work("scoring", rows * row_tokens(run.settings), rows)
