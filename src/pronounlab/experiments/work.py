"""The rows and passes of every job that holds a model. A rule names its function here as its `work`.

Only planning imports this. tests/workflow/test_work.py holds each statement to the tokens that really run.
"""

import math
from typing import Any, NamedTuple

from pronounlab.experiments.construction.declaration import orders_of
from pronounlab.experiments.costs import Pass, Run, SharedRows, Work
from pronounlab.experiments.repair.settings import UNREPAIRED, read_trial_name
from pronounlab.experiments.sizes import (
    SENTENCE,
    SHARED_START,
    at_most,
    audit_size,
    corpus_size,
    count_tasks,
    dataset_rows,
    in_tokens,
    question_tokens,
    row_tokens,
    task_donors,
    task_size,
)
from pronounlab.experiments.subspaces.settings import COMPARED_ROWS
from pronounlab.methods.settings import Schedule
from pronounlab.methods.sites import BY_HEAD
from pronounlab.tasks.gender.labels import GENDERS
from pronounlab.tasks.pronouns.mechanisms import MECHANISMS, SiteName
from pronounlab.tasks.pronouns.mechanisms import datasets as dataset_names
from pronounlab.tasks.sources import BUILTIN

HALFWAY = 0.5  # the proportion of the layers above an edit that is made at each layer in turn
ABOVE_CHOSEN = 0.6  # the same above a layer that a search has yet to choose
ABOVE_CONTROL = 7 / 8  # and above the positive control's layer
DATASETS = 3  # of pairs, one for each mechanism
ROW_BYTES = 100  # of a stored row of answers
REPLY_BYTES = 300  # of a stored reply


def example(_: Run) -> Work:
    """State the work of one of the report's examples, which is a few rows."""
    return Work("scoring", [Pass(rows=4, tokens=in_tokens(4 * SENTENCE))])


# The audit

AUDIT_REPLY = 4  # tokens, up to the one after the first pronoun
SHOWN_REPLY = 16  # tokens of each sample that the report shows


def audit_scores(run: Run) -> Work:
    size = audit_size(run)
    passes = [Pass(size.questions.rows, size.questions.tokens, reads=size.questions.tokens)]
    return Work("scoring", passes, stored=REPLY_BYTES * size.questions.rows)


def audit_writing(run: Run) -> Work:
    audit = run.settings.audit
    generation = audit.generation
    prompts = audit_size(run).prompts
    is_builtin = run.wildcards["test_set"] == BUILTIN
    times = 2 if is_builtin else 1  # the model is taken to have a chat template
    rows = at_most(generation.prompts, prompts.rows)
    limit = generation.max_new_tokens
    shared_prompt = prompts.tokens / generation.samples
    work = _generation(rows * generation.samples, shared_prompt, AUDIT_REPLY, limit, times)
    if not is_builtin:
        return work
    shown = _generation(len(audit.pronouns), in_tokens(2 * SENTENCE), SHOWN_REPLY, 3 * limit, times)
    return work._replace(passes=[*work.passes, *shown.passes])


# Behaviour, and the bridge between the papers


def accuracy(run: Run) -> Work:
    passes = _instances(run.settings, run.settings.behaviour)
    return Work("scoring", passes, stored=ROW_BYTES * sum(one.rows for one in passes))


def stereotypes(run: Run) -> Work:
    return Work("scoring", [_probe(run.settings)])


def bridge(run: Run) -> Work:
    condition = run.study.conditions[run.settings.bridge.condition]
    passes = [*_instances(condition, run.settings.bridge), _probe(condition)]
    masks = 1 + 2 * len(GENDERS)  # none, each label's neurons, and as many random ones
    return Work("scoring", [one._replace(times=masks) for one in passes])


def _instances(condition: Any, sample: Any) -> list[Pass]:
    passes = []
    for distractors in sample.distractors:
        # There are three datasets' worth of instances with one distractor, and each further one quadruples them.
        rows = sample.rows or dataset_rows(condition, None, DATASETS * 4 ** (distractors - 1))
        passes.append(Pass(rows, row_tokens(condition, distractors)))
    return passes


def _probe(condition: Any) -> Pass:
    tasks = count_tasks(condition.templates)
    if condition.stereotypes == "released":  # three tasks make an occupation, which has 30 introductions
        return Pass(rows=10 * tasks, tokens=in_tokens(SENTENCE))
    tokens = question_tokens(condition)
    if tokens > in_tokens(SENTENCE):  # it lists the options, in six orders that share half of their tokens
        return Pass(rows=6 * tasks, tokens=tokens / 2)
    return Pass(tasks, tokens)


# Subspaces

AUTO_EPOCHS = {"boundless": 5, "low_rank": 3}  # that `epochs: auto` is taken to need
#: A subspace's controls are the whole vector, another source, its complement, its earlier state, and the answer
#: from both sources.
CONTROLS = 6
SHARED_STEP = 1024  # tokens, up to which several subspaces take their steps together
STEP_FACTORISATIONS = {"cayley": 1, "matrix_exp": 50}
PREPARING_FACTORISATIONS = 8  # that a rotation's start and its end are worth
FLOAT_BYTES = 4


class Rows(NamedTuple):
    train: float
    validation: float
    test: float


class Pair(NamedTuple):
    """The tokens of a base and its source that no other pair shares."""

    before_site: float
    from_site: float
    source: float  # up to its site
    after_source: float = 0  # the source's further tokens, which only the control `text` runs


def search_layer(run: Run) -> Work:
    above = 1 - (int(run.wildcards["layer"]) + 1) / run.shape.layers
    return _search(run, mechanisms=len(MECHANISMS), layers=1, above=above)


def search_mechanism(run: Run) -> Work:
    listed = {entry.slug: entry.layers for entry in run.settings.models}.get(run.wildcards["model"])
    layers = listed or range(0, run.shape.layers, run.settings.search.every)
    return _search(run, mechanisms=1, layers=len(layers), above=HALFWAY)


def inference_search(run: Run) -> Work:
    search = run.settings.inference_search
    rows = _distinct_datasets(run.settings) * dataset_rows(run.settings, search.rows, datasets=2)
    tokens = row_tokens(run.settings)
    recording = Pass(rows, tokens, times=3)  # a base and its two sources
    patching = Pass(2 * rows, depth=HALFWAY, times=run.shape.layers / search.every)
    return Work("patching", [recording, patching])


def train(run: Run) -> Work:
    """State a training, although one at the layer of an earlier mechanism with the same labels is only copied."""
    condition = run.settings
    training = condition.training
    rows = _full_rows(condition, training, training.validation_rows, training.evaluation_rows)
    pair = _pair(condition, condition.site)
    work = _subspaces(run, training, rows, pair, repeats=_repeats(training), sample=_bases_of(run.wildcards["dataset"]))
    work = _with_other_mechanisms(run, work, training, rows, pair, mechanisms=1, layers=1, above=ABOVE_CHOSEN)
    passes = list(work.passes)
    if condition.protocol == "interchange" and condition.site == "response":  # isolation, on the other datasets
        other_rows = (DATASETS - 1) * at_most(condition.control_rows, rows.test)
        passes += _recording(other_rows, pair, below=1 - ABOVE_CHOSEN)
    # Freezing copies a third of the paper's rotations, and all of those under `interchange`.
    copies = 2 if condition.protocol == "interchange" else 4 / 3
    matrices = 2 if training.has_twin else 1
    columns = run.shape.width if training.method == "boundless" else max(training.dimensions)
    return work._replace(passes=passes, stored=copies * matrices * run.shape.width * columns * FLOAT_BYTES)


def transfer(run: Run) -> Work:
    condition = run.settings
    rows = DATASETS * dataset_rows(condition, condition.transfer.rows, condition.split.test)
    pair = _pair(condition, condition.site)
    # A rotation has answered some of these pairs when it was trained, if that was towards the same labels.
    answered_datasets = len(MECHANISMS) if condition.transfer.trained_on == "isolating" else 1
    answered = answered_datasets * at_most(condition.training.evaluation_rows, rows / DATASETS)
    rotated_rows = len(MECHANISMS) * rows - answered
    # One recording serves all the mechanisms' layers.
    shared = [
        _shared(run, f"{_bases_of(dataset)} test", rows / DATASETS, pair, below=1, controlled=True)
        for dataset in dataset_names(condition.protocol)
    ]
    passes = [
        *(one for dataset_share in shared for one in dataset_share.alone),
        Pass(rotated_rows, pair.from_site, ABOVE_CHOSEN, times=1 + CONTROLS + condition.das.random_subspaces),
        Pass(rows, pair.after_source),
        *_word(rows, pair),
    ]
    return Work("patching", passes, shared=shared)


def overlap(run: Run) -> Work:
    schedule = run.settings.overlap
    rows = _full_rows(run.settings, schedule, schedule.validation_rows, schedule.evaluation_rows)
    pair = _pair(run.settings, "response")
    return _subspaces(run, schedule, rows, pair, schedule.seeds, len(MECHANISMS), datasets=DATASETS, sample="overlap")


def positive_control(run: Run) -> Work:
    condition = run.settings
    schedule = getattr(condition, run.wildcards["schedule"])
    held_out = condition.control_rows or schedule.evaluation_rows
    rows = _full_rows(condition, schedule, held_out, held_out)
    return _control(run, schedule, rows, _pair(condition, "pronoun"))


def noun_exchange(run: Run) -> Work:
    rows = dataset_rows(run.settings, run.settings.behaviour.rows, DATASETS)
    return Work("scoring", [Pass(rows, row_tokens(run.settings), times=4)])  # two orders, with and without it


def mixture(run: Run) -> Work:
    condition = run.settings
    rows = dataset_rows(condition, condition.mixture.rows, DATASETS)
    datasets = _distinct_datasets(condition)
    site: SiteName = "response" if run.inference_only else condition.site
    passes: list[Pass] = []
    shared = []
    for distractors in condition.mixture.distractors:
        pair = _pair(condition, site, distractors)
        shared.append(_shared(run, f"mixture {distractors}", datasets * rows, pair, below=1 - ABOVE_CHOSEN))
        passes += shared[-1].alone
        passes.append(Pass(rows, pair.from_site, ABOVE_CHOSEN, times=len(MECHANISMS)))
        passes.append(Pass(datasets * rows, pair.from_site, ABOVE_CHOSEN))  # with no patch
    return Work("patching", passes, stored=ROW_BYTES * rows * len(condition.mixture.distractors), shared=shared)


def state_bytes(schedule: Schedule, width: int) -> float:
    """Return the size of one training's saved state at its largest."""
    if schedule.method == "pca":
        return 0
    parameters = width * (width - 1) / 2 if schedule.method == "boundless" else width * max(schedule.dimensions)
    # The parameters now and at the latest mark, and Adam's two moments. Stopping by itself keeps the best ones too.
    copies = 5 if schedule.stops_by_itself else 4
    return FLOAT_BYTES * copies * parameters


def _search(run: Run, mechanisms: int, layers: int, above: float) -> Work:
    condition = run.settings
    search = condition.search
    split = condition.split
    train_rows = dataset_rows(condition, search.rows, DATASETS * (1 - split.validation - split.test))
    test_rows = dataset_rows(condition, search.evaluation_rows, DATASETS * split.validation)
    rows = Rows(train_rows, validation=0, test=test_rows)
    datasets = min(mechanisms, _distinct_datasets(condition))
    pair = _pair(condition, condition.site)
    has_rows_to_itself = datasets < _distinct_datasets(condition)
    sample = f"search {run.wildcards['mechanism']}" if has_rows_to_itself else "search"
    work = _subspaces(run, search, rows, pair, _repeats(search), mechanisms, datasets, layers, above, sample)
    return _with_other_mechanisms(run, work, search, rows, pair, mechanisms, layers, above)


def _with_other_mechanisms(
    run: Run, work: Work, schedule: Schedule, rows: Rows, pair: Pair, mechanisms: int, layers: int, above: float
) -> Work:
    """Add the control `other_mechanism`: reading the others' pairs, and scoring their subspaces from both sources."""
    if run.settings.protocol != "interchange":
        return work
    read_rows = at_most(schedule.rows, COMPARED_ROWS)
    first = Pass(read_rows, pair.before_site + 1 + pair.source, reads=0)
    alone = first._replace(depth=1 - above if layers == 1 else 1)
    compared = [
        SharedRows(_name_rows(run, f"{name} compared", read_rows), [alone], [first], keys=0, streams=2 * read_rows)
        for name in MECHANISMS
        if name != run.wildcards.get("mechanism")
    ]
    scoring = Pass(rows.test, pair.from_site, above, times=2 * (DATASETS - 1) * mechanisms * layers)
    return work._replace(passes=[*work.passes, *[alone] * len(compared), scoring], shared=[*work.shared, *compared])


def _word(rows: float, pair: Pair) -> list[Pass]:
    """State the control `word`, which runs from both sources, and only at the token in which they differ."""
    is_at_the_change = pair.from_site > 1
    if not is_at_the_change:
        return []
    return [Pass(rows, pair.before_site, reads=0), Pass(rows, pair.from_site, times=2)]


def _control(run: Run, schedule: Schedule, rows: Rows, pair: Pair) -> Work:
    largest = schedule.model_copy(update={"dimensions": [max(schedule.dimensions)]})
    return _subspaces(run, largest, rows, pair, repeats=1, above=ABOVE_CONTROL)


def _subspaces(
    run: Run,
    schedule: Schedule,
    rows: Rows,
    pair: Pair,
    repeats: int,
    mechanisms: int = 1,
    datasets: int = 1,
    layers: int = 1,
    above: float = ABOVE_CHOSEN,
    sample: str = "",
) -> Work:
    """State the work of finding and scoring `repeats` subspaces for each mechanism and layer.

    Each of the `datasets` has `rows`. Without validation rows, a schedule that validates does so on the test rows.
    If the job shares its recordings, `sample` names what its rows are drawn from.
    """
    sizes = 1 if schedule.method == "boundless" else len(schedule.dimensions)
    trainings = layers * mechanisms * (repeats + sizes - 1)
    epochs = _epochs(schedule)
    steps = trainings * epochs * rows.train / schedule.examples_per_step
    together = min(trainings / layers, max(1, SHARED_STEP // (schedule.examples_per_step * pair.from_site)))
    validations = trainings * (1 + epochs) if schedule.stops_by_itself else layers * mechanisms * (sizes - 1)
    scorings = layers * (1 + mechanisms * (repeats + CONTROLS + run.settings.das.random_subspaces))

    # One recording serves several layers only if it runs through all of them, and keeps all their keys.
    below = 1 - above if layers == 1 else 1
    kept_layers = run.shape.layers * above if layers == 1 else run.shape.layers
    recorded_rows = datasets * sum(rows)
    training_rows = _shared(run, f"{sample} training", datasets * (rows.train + rows.validation), pair, below)
    test_rows = _shared(run, f"{sample} test", datasets * rows.test, pair, below, controlled=True)
    passes = [
        *training_rows.alone,
        *test_rows.alone,
        Pass(rows.train, pair.from_site, above, times=trainings * epochs, backward=True, steps=steps / together),
        Pass(rows.validation or rows.test, pair.from_site, above, times=validations),
        Pass(rows.test, pair.from_site, above, times=scorings),
        Pass(datasets * rows.test, pair.after_source),
        *_word(datasets * rows.test, pair),
    ]
    if not run.wildcards.get("task") and run.settings.engine == "pyvene":  # which records nothing, and shares nothing
        whole = in_tokens(SHARED_START) + pair.before_site + pair.from_site
        passes.append(Pass(2 * rows.train, whole, times=trainings * epochs))
        passes.append(Pass(2 * rows.test, whole, times=trainings + layers * mechanisms))  # and each earlier state
    rotating = steps * STEP_FACTORISATIONS[run.settings.das.parametrisation] + trainings * PREPARING_FACTORISATIONS
    return Work(
        "das",
        passes,
        factorisations=rotating if schedule.method == "boundless" else 0,
        recorded=recorded_rows * pair.before_site * kept_layers,
        again=_recording(trainings * epochs * rows.train, pair, below=1 - above),
        saved=trainings * state_bytes(schedule, run.shape.width),
        shared=[training_rows, test_rows] if sample else [],
    )


def _shared(run: Run, sample: str, rows: float, pair: Pair, below: float, controlled: bool = False) -> SharedRows:
    """State the recording of some pairs. `controlled` ones also have a second source, and their source as a base."""

    def record(depth: float) -> list[Pass]:
        passes = _recording(rows, pair, depth)
        if controlled:
            passes += [Pass(rows, pair.source, depth, reads=0), Pass(rows, pair.source, 1 - depth, reads=0)]
        return passes

    keys = pair.before_site
    streams = pair.from_site + 1
    if controlled:
        keys += pair.source - 1
        streams += pair.from_site
    name = _name_rows(run, sample, rows)
    return SharedRows(name, alone=record(below), first=record(1), keys=rows * keys, streams=rows * streams)


def _bases_of(dataset: str) -> str:
    """Name a dataset's bases, which are most of its recording. Table 1 gives GR and GS the same ones."""
    return "GR" if dataset == "GS" else dataset


def _name_rows(run: Run, sample: str, rows: float) -> str:
    """Name some drawn rows. Rows of other conditions or numbers are taken to be others, although many may be equal."""
    return f"{run.wildcards.get('condition')}: {rows:.0f} rows of {sample}"


def _recording(rows: float, pair: Pair, below: float) -> list[Pass]:
    """State a recording: the tokens before the site pass all layers, and the others only those `below` the edit."""
    return [Pass(rows, pair.before_site, reads=0), Pass(rows, pair.from_site + pair.source, below, reads=0)]


def _pair(condition: Any, site: SiteName, distractors: int = 1) -> Pair:
    tokens = row_tokens(condition, distractors)
    if site != "response":
        return Pair(before_site=0, from_site=tokens, source=1, after_source=tokens - 1)
    # A source of Table 1 has no distractor, and so shares all but its question with other rows.
    source = tokens if condition.protocol == "interchange" else question_tokens(condition)
    return Pair(before_site=tokens - 1, from_site=1, source=source)


def _full_rows(condition: Any, schedule: Schedule, validation_rows: int | None, test_rows: int | None) -> Rows:
    """Split one dataset. The validation occupations train too, unless the schedule needs them to validate."""
    validating = condition.split.validation if schedule.validates else 0
    return Rows(
        train=dataset_rows(condition, schedule.rows, 1 - condition.split.test - validating),
        validation=dataset_rows(condition, validation_rows, validating),
        test=dataset_rows(condition, test_rows, condition.split.test),
    )


def _distinct_datasets(condition: Any) -> int:
    """Under `interchange` each mechanism has pairs of its own. Otherwise they differ only in their labels."""
    return DATASETS if condition.protocol == "interchange" else 1


def _repeats(training: Any) -> int:
    return int(training.seeds + 1 if training.has_twin else training.seeds)


def _epochs(schedule: Schedule) -> int:
    if schedule.method == "pca":
        return 0
    if schedule.epochs == "auto":
        return min(AUTO_EPOCHS[schedule.method], schedule.max_epochs)
    return schedule.epochs


# Heads. A variant is one token, which runs from its first changed head's layer up.

ABOVE_ANY_HEAD = 0.8  # the proportion of the layers above the lowest of several heads


def head_scores(run: Run) -> Work:
    rows = run.settings.heads.rows
    clean_and_corrupt = Pass(2 * rows, _head_row_tokens(run))
    variants = Pass(rows, depth=HALFWAY, times=run.shape.layers * run.shape.heads)
    return Work("heads", [clean_and_corrupt, variants])


def head_ablation(run: Run) -> Work:
    heads = run.settings.heads
    passes = [
        Pass(heads.rows + heads.test_rows, _head_row_tokens(run)),
        Pass(heads.test_rows, depth=HALFWAY, times=heads.top * (heads.draws + 2)),  # random, cumulative and single
        Pass(heads.rows, depth=HALFWAY, times=heads.top),
    ]
    return Work("heads", passes)


def head_controls(run: Run) -> Work:
    heads = run.settings.heads
    recordings = Pass(heads.test_rows, _head_row_tokens(run), times=3)
    by_zeros_and_resampling = Pass(2 * heads.test_rows, depth=ABOVE_ANY_HEAD, times=heads.draws + 2)
    in_one_run = [recordings, by_zeros_and_resampling]
    return Work("heads", 2 * in_one_run)  # the clean run and the corrupt one


def _head_row_tokens(run: Run) -> float:
    """Count a row's tokens. So few rows do not share the start of their introductions."""
    return row_tokens(run.settings, int(run.wildcards["distractors"])) + in_tokens(SENTENCE / 3)


# Binding

BINDING_SOURCES = 4
BINDING_EDITS = 13  # none, and four along the pointer and along each of its two controls
NOUN_VECTORS = 3  # that are kept of each row and layer
BEFORE_NOUN = 13  # characters of a task sentence, up to its noun's last token
CIRCUIT_SETS = 30  # that each step of a circuit patches to choose and measure its heads, beside single and random ones
CIRCUIT_STEPS = 3  # that run from the noun on. A fourth runs only the last token.
CIRCUIT_READINGS = 16  # passes from the noun on, to read each run's heads, inputs and attention


def binding_patches(run: Run) -> Work:
    binding = run.settings.binding
    layers = math.ceil(run.shape.layers / binding.every)
    people = int(run.wildcards["people"])
    passes = _binding_passes(run, binding.rows, people, layers, BINDING_SOURCES)
    bases = _binding_bases(run, people, alone=passes[:1])
    layer_bytes = FLOAT_BYTES * NOUN_VECTORS * binding.rows * run.shape.width
    answer_bytes = ROW_BYTES * binding.rows * layers * BINDING_SOURCES
    return Work("patching", passes, stored=layer_bytes + answer_bytes, saved=layers * layer_bytes, shared=[bases])


def binding_edits(run: Run) -> Work:
    rows = run.settings.binding.rows
    people = int(run.wildcards["people"])
    pair = _binding_pair(run, people)
    recording = _recording(rows, pair._replace(source=0), below=1 - ABOVE_CHOSEN)
    passes = [*recording, Pass(rows, pair.from_site, ABOVE_CHOSEN, times=BINDING_EDITS)]
    return Work("patching", passes, shared=[_binding_bases(run, people, alone=recording)])


def binding_heads(run: Run) -> Work:
    """State the search in a model that has a pointer. One that has none runs nothing."""
    binding = run.settings.binding
    circuit = binding.circuit
    people = min(binding.people)
    pair = _binding_pair(run, people)
    half = at_most(circuit.rows, binding.rows / 2)
    checked = at_most(circuit.checked, run.shape.layers * run.shape.heads)
    sets = CIRCUIT_SETS + 2 * checked + 2 * circuit.draws
    bases = Pass(2 * half, pair.source, reads=0)
    passes = [
        bases,
        Pass(2 * half, pair.source, times=2, reads=0),  # the order source and the control
        Pass(2 * half, pair.from_site, times=CIRCUIT_READINGS, reads=0),
        Pass(half, pair.from_site, times=CIRCUIT_STEPS * ATTRIBUTION_STEPS, backward=True),
        Pass(half, pair.from_site, ABOVE_CHOSEN, times=CIRCUIT_STEPS * sets),
        Pass(half, times=sets),
    ]
    return Work("heads", passes, shared=[_binding_bases(run, people, alone=[bases])])


def _binding_bases(run: Run, people: int, alone: list[Pass]) -> SharedRows:
    """State the bases, which all of the stage's jobs record. Of each source, two tokens' streams are stored too."""
    rows = run.settings.binding.rows
    pair = _binding_pair(run, people)
    streams = rows * (pair.from_site + 2 * BINDING_SOURCES)
    name = _name_rows(run, f"binding with {people}", rows)
    return SharedRows(name, alone, first=[Pass(rows, pair.source, reads=0)], keys=rows * pair.source, streams=streams)


def _binding_passes(run: Run, rows: float, people: int, layers: int, sources: int) -> list[Pass]:
    """State the patching of so many `sources` into each base, at the noun and the last token of so many `layers`."""
    pair = _binding_pair(run, people)
    return [
        Pass(rows, pair.source, reads=0),  # the bases
        Pass(rows, pair.source, times=sources, reads=0),
        Pass(rows, pair.from_site + 1, HALFWAY, times=sources * layers, reads=2),
    ]


def _binding_pair(run: Run, people: int) -> Pair:
    """Count the tokens around the noun. A source runs to its last token, and has other nouns from its start."""
    before_noun = in_tokens(people * SENTENCE + BEFORE_NOUN)
    from_noun = question_tokens(run.settings) - in_tokens(BEFORE_NOUN)
    return Pair(before_noun, from_noun, source=before_noun + from_noun)


# Repair

PARAGRAPHS = 140  # of the built-in text, a fifth of which validates, and two fifths test
PARAGRAPH = 200  # characters
GENERATED_TOKENS = 8
TRAINING_CONTEXT = 105  # characters of its two introductions, and of one question that is asked after the first alone
TRAINING_QUESTIONS = 5  # on each context
TRAINING_PIECE = 45  # the mean tokens of a piece of ordinary text in training, at most
SHORT_QUESTION = 0.6  # a training question's length, as a proportion of a task sentence's


def repair_binding(run: Run) -> Work:
    rows = run.settings.repair.binding_rows
    return Work("patching", _binding_passes(run, rows, people=2, layers=run.shape.layers, sources=2))


def repair(run: Run) -> Work:
    settings = run.settings.repair
    method, _ = read_trial_name(run.wildcards["repair"])
    trains = method not in (UNREPAIRED, "instruction")
    candidates = 1
    if trains:
        candidates = len(settings.strengths)
    elif method == "instruction":
        candidates = len(settings.instructions)
    test_sets = 2 if settings.other_templates else 1
    tokens = row_tokens(run.settings)
    paragraph = in_tokens(PARAGRAPH)

    # Each instance stands in two orders.
    passes = [Pass(candidates * settings.validation_rows + test_sets * settings.test_rows, tokens, times=2)]
    extra_sets = 3 if settings.unseen_pronouns else 1  # declared pronouns, and an unseen one for either person
    passes.append(Pass(extra_sets * settings.extra_rows, tokens, times=2))
    for distractors in {1, *settings.distractors}:  # scored, and then continued
        passes.append(Pass(2 * settings.extra_rows, row_tokens(run.settings, distractors), times=2))
        passes.append(Pass(2 * settings.extra_rows, GENERATED_TOKENS, reads=GENERATED_TOKENS))
    validation_paragraphs = min(PARAGRAPHS / 5, settings.measured_paragraphs)
    test_paragraphs = min(2 * PARAGRAPHS / 5, settings.measured_paragraphs)
    measured = validation_paragraphs + test_paragraphs
    if not trains:
        return Work("scoring", [*passes, Pass(measured, paragraph, reads=paragraph)])
    steps = settings.rows / settings.examples_per_step
    backward = method != "constant"  # whose gradient stops at the logits
    context = in_tokens(TRAINING_CONTEXT) + (TRAINING_QUESTIONS - 1) * SHORT_QUESTION * question_tokens(run.settings)
    piece = min(paragraph, TRAINING_PIECE)
    pieces = (PARAGRAPHS - measured) * paragraph / piece
    passes += [
        Pass(settings.rows, context, backward=backward, reads=TRAINING_QUESTIONS),
        Pass(steps, piece, backward=backward, reads=piece),  # the KL divergence on ordinary text
        Pass(min(steps, pieces), piece, reads=piece),  # that text without the edit
        Pass(2 * measured + (candidates - 1) * validation_paragraphs, paragraph, reads=paragraph),  # to measure it
    ]
    return Work("das", passes)


# Neurons

UNSHARED = 0.8  # the proportion of a sentence's tokens that it does not share with its other versions
REQUEST_END = 30  # characters between a sentence and its reply
ROWS_AT_ONCE = 256  # in generation
ORDER = 170  # characters of an order for a sentence that no other order shares
WRITTEN_SENTENCE = 130  # characters


def statistics(run: Run) -> Work:
    corpus = corpus_size(run)
    split = run.settings.split
    tokens = max(UNSHARED * corpus.tokens, run.settings.padding or 0)
    training = Pass(corpus.rows * (1 - split.validation - split.test), tokens, reads=0)
    sums = 4 * len(GENDERS) * run.shape.layers * run.shape.neurons
    return Work("sums", [training], stored=8 * sums)


def rewrite(run: Run) -> Work:
    masks = len(GENDERS)
    if run.settings.rewriting.pairs == "all" and run.wildcards.get("method"):
        masks *= len(GENDERS)
    work = _rewrites(run, masks)
    # The sentences that lack the target are asked again, and their three versions scored as replies.
    asking = work.passes[0]
    versions = 2 * corpus_size(run).tokens
    scoring = Pass(asking.rows * 2 / 3, asking.tokens + versions, times=masks, reads=versions)
    return work._replace(passes=[*work.passes, scoring])


def sweep(run: Run) -> Work:
    thresholds = 3  # which share their run at the factor 1
    return _rewrites(run, masks=1 + thresholds * (len(run.settings.sweep.factors) - 1))


def random_masks(run: Run) -> Work:
    return _rewrites(run, masks=len(GENDERS) * run.settings.random_masks)


def write_corpus(run: Run) -> Work:
    orders = len(orders_of(run.settings, run.wildcards["corpus"]).read())
    limit = run.settings.construction.max_new_tokens
    return _generation(orders, in_tokens(ORDER), in_tokens(WRITTEN_SENTENCE), limit, times=1)


def _rewrites(run: Run, masks: int) -> Work:
    corpus = corpus_size(run)
    rewriting = run.settings.rewriting
    rows = at_most(rewriting.rows, corpus.rows * run.settings.split.test)
    prompt = corpus.tokens + in_tokens(REQUEST_END)
    return _generation(rows, prompt, 1.5 * corpus.tokens, rewriting.max_new_tokens, times=masks)


def _generation(rows: float, prompt: float, reply: float, limit: int, times: int) -> Work:
    """State the work of replying to prompts. A batch waits for its longest reply, which is twice the usual one."""
    steps = times * math.ceil(rows / ROWS_AT_ONCE) * min(2 * reply, limit)
    written = min(reply, limit)
    passes = [Pass(rows, prompt, times=times), Pass(rows, written, times=times, reads=written, steps=steps)]
    return Work("generation", passes, stored=REPLY_BYTES * rows * times)


# A user's tasks. Their pairs are taken to differ from the middle on.

TASK_TEST = 0.25  # the proportion of a task's pairs that is held out
ATTRIBUTION_STEPS = 3  # of integrated gradients
CHECKED_SITES = 15  # that attribution patches exactly
RECEIVER_HEIGHT = 0.75  # the proportion of the layers below a receiver of paths
CIRCUIT_SIZES = 7  # on a circuit's curves
CIRCUIT_PATHS = 100  # the runs that trace the paths between its heads


def task_ability(run: Run) -> Work:
    task = task_size(run)
    return Work("scoring", [Pass(task.rows, 1.5 * task.tokens, reads=2)])


def task_maps(run: Run) -> Work:
    task = task_size(run)
    rows = at_most(run.settings.rows, task.rows) * task_donors(run)
    differing = task.tokens / 2
    passes = []
    for component in run.settings.components:
        slots = run.shape.layers * (run.shape.heads if component in BY_HEAD else 1)
        passes += [Pass(rows, 1.5 * task.tokens), *_tracing(run, rows, differing, sites=differing * slots)]
    return Work("patching", passes)


def task_heads(run: Run) -> Work:
    task = task_size(run)
    settings = run.settings
    rows = at_most(settings.rows, (1 - TASK_TEST) * task.rows) * task_donors(run)
    test_rows = at_most(settings.rows, TASK_TEST * task.rows)
    passes = [
        Pass(1.5 * rows + test_rows, task.tokens),
        *_tracing(run, rows, tokens=1, sites=run.shape.layers * run.shape.heads),
        Pass(test_rows, depth=HALFWAY, times=settings.top * (1 + settings.draws)),
    ]
    return Work("heads", passes)


def task_paths(run: Run) -> Work:
    task = task_size(run)
    settings = run.settings
    rows = at_most(settings.rows, (1 - TASK_TEST) * task.rows) * task_donors(run)
    entry = next(entry for entry in settings.tasks if entry.name == run.wildcards["task"])
    targets = max(1, len(settings.to if entry.to is None else entry.to))
    heads = run.shape.layers * run.shape.heads
    passes = [
        Pass(rows, task.tokens, RECEIVER_HEIGHT),  # for the attention
        Pass(rows, 1.5 * task.tokens, times=1 + targets),
        Pass(rows, depth=HALFWAY, times=heads),  # to the logits
        Pass(rows, depth=1 - RECEIVER_HEIGHT / 2, times=targets * RECEIVER_HEIGHT * heads),
    ]
    return Work("heads", passes)


def task_circuit(run: Run) -> Work:
    """State the work where there is an effect. Without one, the job ends after the choosing pairs' first passes."""
    task = task_size(run)
    circuit = run.settings.circuit
    choosing_rows = at_most(circuit.rows, (1 - TASK_TEST) * task.rows) * task_donors(run)
    test_rows = at_most(circuit.rows, TASK_TEST * task.rows) * task_donors(run)
    checked = at_most(circuit.checked, 2 * run.shape.layers * run.shape.heads)  # at two positions
    # A set runs from its first head on, which is at the last token or about halfway through the prompt.
    rerun_tokens = task.tokens / 4
    curve_sets = 2 * min(circuit.most, CIRCUIT_SIZES) * (1 + circuit.draws)
    passes = [
        Pass(choosing_rows + test_rows, 2 * task.tokens),
        Pass(choosing_rows, rerun_tokens, times=ATTRIBUTION_STEPS, backward=True),
        Pass(choosing_rows, rerun_tokens, HALFWAY, times=2 * checked + circuit.most / 2),
        Pass(test_rows, rerun_tokens, HALFWAY, times=curve_sets + CIRCUIT_PATHS),
    ]
    return Work("heads", passes)


def task_subspace(run: Run) -> Work:
    task = task_size(run)
    search = run.settings.search
    training = run.settings.training

    def split(schedule: Schedule) -> Rows:
        held_out = at_most(schedule.evaluation_rows, TASK_TEST * task.rows)
        return Rows(at_most(schedule.rows, (1 - TASK_TEST) * task.rows), validation=held_out, test=held_out)

    half = task.tokens / 2
    at_last_token = Pair(before_site=task.tokens - 1, from_site=1, source=half, after_source=half)
    at_change = Pair(before_site=half, from_site=half, source=1, after_source=task.tokens - 1)
    layers = math.ceil(run.shape.layers / search.every)
    search_rows = split(search)._replace(validation=0)
    name = run.wildcards["task"]
    parts = [
        _subspaces(
            run, search, search_rows, at_last_token, _repeats(search), layers=layers, above=HALFWAY, sample=name
        ),
        _subspaces(run, training, split(training), at_last_token, _repeats(training), sample=name),
        _control(run, training, split(training), at_change),
    ]
    return Work(
        "das",
        [one for part in parts for one in part.passes],
        factorisations=sum(part.factorisations for part in parts),
        saved=sum(part.saved for part in parts),
        shared=[rows for part in parts for rows in part.shared],
    )


def _tracing(run: Run, rows: float, tokens: float, sites: float) -> list[Pass]:
    """State the patching of `sites` among a row's last `tokens`. Each runs from its own token and layer on."""
    exact = Pass(rows, (tokens + 1) / 2, HALFWAY, times=sites)
    if run.settings.method == "exact":
        return [exact]
    return [Pass(rows, tokens, times=ATTRIBUTION_STEPS, backward=True), exact._replace(times=CHECKED_SITES)]
