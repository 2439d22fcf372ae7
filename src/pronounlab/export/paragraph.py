"""Write a study's methods from its settings: a sentence for each experiment that has finished, and for no other.

An experiment has finished for a model once all of that model's rows of its table are there. A number of rows is the
setting's, and so the most that a job has drawn. Citations are in Pandoc's Markdown.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pronounlab.experiments.subspaces.settings import Overlap
from pronounlab.experiments.tracing.settings import TaskEntry
from pronounlab.export.survey import Survey
from pronounlab.files.artifacts import read_metadata
from pronounlab.locations import __version__
from pronounlab.methods.intervals import RESAMPLES
from pronounlab.methods.settings import Training
from pronounlab.methods.sites import PART_PRECISION
from pronounlab.models.hub import Checkpoint
from pronounlab.study.config import Condition, CorpusEntry, NeuronStudy, Study, Tracing
from pronounlab.tasks import sources

#: The slugs of the models that have finished, by the name of a table.
Finishers = Mapping[str, list[str]]

TEMPLATES = {"ruff": "the templates of RUFF [@gautam2024ruff]", sources.BUILTIN: "pronounlab's model-written templates"}
CORPORA = {
    sources.BUILTIN: "pronounlab's model-written corpus",
    "winogender": "Winogender [@rudinger2018winogender]",
    "inclusive-gender": "InclusiveGender [@you2026neurons]",
    "gc-gender": "GCGender [@you2026neurons]",
}
SELECTIONS = {
    "exclusivity": "exclusivity",
    "lape": "LAPE [@tang2024lape]",
    "sneuron": "sNeuron [@lai2024sneuron]",
    "random": "a random draw",
}
SITES = {"pronoun": "the token that carries its variable", "response": "the prompt's last token"}
#: The tables of the pronoun paper's own experiments.
PAPER_TABLES = ("base_accuracy", "layer_search", "das", "transfer", "mixture", "head_scores")
#: For each of these rules, the table whose experiment must have run once one of its jobs has finished.
IMPLIED_TABLES = {"best_layers": "layer_search", "transfer": "das"}


def write_methods(study: Study, survey: Survey) -> str:
    """Write a paragraph on the software and the models, and one for each condition, corpus and task with results."""
    finishers = _find_finishers(survey)
    paragraphs = []
    for name, condition in study.conditions.items():
        paragraphs.append(_describe_condition(name, condition, finishers["condition", name], survey))
    for corpus in study.neurons.corpora:
        paragraphs.append(_describe_corpus(corpus, study.neurons, finishers["corpus", corpus.name]))
    for task in study.tracing.tasks:
        paragraphs.append(_describe_task(task, study.tracing, finishers["task", task.name]))

    models = {slug for tables in finishers.values() for slugs in tables.values() for slug in slugs}
    opening = _describe_software(sorted(models), survey) if models else "No experiment has finished [@pronounlab]."
    return "\n\n".join(["# Methods", opening, *filter(None, paragraphs)]) + "\n"


def _find_finishers(survey: Survey) -> dict[tuple[str, str], dict[str, list[str]]]:
    """Return the finishers under each condition, corpus and task, by keys such as ("condition", "main")."""
    finished_files = {str(path) for job in survey.finished for path in job.step.output_files()}
    finishers: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for table, files in survey.plan.tables.files.items():
        paths = defaultdict(list)
        for file in files:
            for kind in ("condition", "corpus", "task"):
                if kind in file.run and "model" in file.run:
                    paths[kind, file.run[kind], file.run["model"]].append(file.path)
        for (kind, name, model), model_paths in paths.items():
            if finished_files.issuperset(model_paths):
                finishers[kind, name][table].append(model)

    # The search and the training also run for later stages, and then have no table of their own.
    for step, _, _ in survey.finished:
        if step.rule in IMPLIED_TABLES:
            models = finishers["condition", step.wildcards["condition"]][IMPLIED_TABLES[step.rule]]
            if step.wildcards["model"] not in models:
                models.append(step.wildcards["model"])
    return finishers


def name_releases(survey: Survey) -> str:
    """Name the releases of pronounlab that ran the models, as the results' own stamps give them."""
    releases = set()
    for job in survey.finished:
        tables = [path for path in job.step.output_files() if path.suffix == ".parquet" and path.is_file()]
        if job.step.loading and tables:
            releases.add(read_metadata(tables[0])["versions"]["pronounlab"])
    return _join(sorted(releases or [__version__]))


def _describe_software(models: Iterable[str], survey: Survey) -> str:
    described = []
    for slug in models:
        pin = Checkpoint(**read_metadata(Path(survey.plan.results, "models", slug, "model.json")))
        described.append(f"{_model(slug)} (revision `{pin.full_revision}`)")
    return (
        f"We ran pronounlab {name_releases(survey)} [@pronounlab] on {_join(described)}. "
        f"Intervals are at 95%. Those from a bootstrap have {RESAMPLES:,} resamples of whole clusters, "
        "such as occupations."
    )


# ---- Pronoun fidelity ----


def _describe_condition(name: str, condition: Condition, finishers: Finishers, survey: Survey) -> str:
    def is_patched_only(slug: str) -> bool:
        return survey.plan.models.inference_only(slug, condition)

    searched = finishers.get("layer_search", [])
    finishers = {
        **finishers,
        "layer_search": [slug for slug in searched if not is_patched_only(slug)],
        "inference_search": [slug for slug in searched if is_patched_only(slug)],
    }
    sentences = {table: describe(condition) for table, describe in FIDELITY.items() if finishers.get(table)}
    if not sentences:
        return ""

    if "layer_search" in sentences:
        sentences["layer_search"] = _search(condition, finishers["layer_search"], survey)
    opening = f"**The condition `{name}`**"
    setup = ""
    if sentences.keys() != {"audit"}:
        templates = TEMPLATES.get(condition.templates, f"the templates in `{condition.templates}`")
        follows_paper = condition.prompt == sources.AUTHORS or not sentences.keys().isdisjoint(PAPER_TABLES)
        paper = " The experiments build on Trinley et al. [@trinley2026fidelity]." if follows_paper else ""
        prompt = "the authors' prompt" if condition.prompt == sources.AUTHORS else f"the prompt `{condition.prompt}`"
        setup = (
            f"Passages were built from {templates} with the pronouns {_join(condition.pronouns)}, "
            f"and asked under {prompt}.{paper}"
        )
    return _paragraph(opening, condition, setup, sentences, finishers)


def _audit(condition: Condition) -> str:
    audit = condition.audit
    generation = audit.generation
    files = f" and those of {_join(f'`{name}`' for name in audit.files)}" if audit.files else ""
    return (
        f"the audit used model-written sentences about {audit.people:,} people{files}, with the pronouns "
        f"{_join(audit.pronouns)}; it judged them by probability, and by {_count(generation.samples, 'continuation')} "
        f"of each of up to {generation.prompts:,} prompts a test set, at temperature {generation.temperature:g}"
    )


def _accuracy(condition: Condition) -> str:
    behaviour = condition.behaviour
    selection = "stratified" if behaviour.selection == "stratified" else "the first in the templates' order"
    return (
        f"accuracy was measured on {_rows(behaviour.rows, 'instances')} ({selection}) "
        f"for each number of distractors ({_join(behaviour.distractors)})"
    )


def _search(condition: Condition, models: Iterable[str], survey: Survey) -> str:
    layers = {_model(slug): survey.plan.models.searched_layers(slug, condition) for slug in models}
    if len(set(map(tuple, layers.values()))) == 1:
        searched = _name_layers(next(iter(layers.values())))
    else:
        searched = "; ".join(f"{_name_layers(listed)} of {model}" for model, listed in layers.items())
    return (
        f"each mechanism's layer was searched (in {searched}) at {SITES[condition.site]}, on pairs of the protocol "
        f"`{condition.protocol}`, by {_schedule(condition.search, condition.engine)}"
    )


def _inference_search(condition: Condition) -> str:
    return (
        "each mechanism's layer was found by patching the last token's whole vector, "
        f"on {_rows(condition.inference_search.rows, 'pairs')} of the protocol `{condition.protocol}`"
    )


def _das(condition: Condition) -> str:
    return (
        f"subspaces were found at those layers by {_schedule(condition.training, condition.engine)}, and scored on "
        f"{_rows(condition.training.evaluation_rows, 'pairs')} of the test occupations "
        f"({condition.split.test:.0%} of all), beside {_count(condition.das.random_subspaces, 'random subspace')}"
    )


def _transfer(condition: Condition) -> str:
    pairs = _rows(condition.transfer.rows, "test pairs")
    return f"each mechanism's frozen subspace was tested on {pairs} of every dataset"


def _overlap(condition: Condition) -> str:
    schedule = _schedule(condition.overlap, condition.engine)
    return (
        f"principal angles were measured between the mechanisms' subspaces at one layer and {SITES['response']}, "
        f"found by {schedule}"
    )


def _mixture(condition: Condition) -> str:
    mixture = condition.mixture
    given = [f"{mechanism} at {layer}" for mechanism, layer in mixture.layers.given.items()]
    layers = f", with layers set beforehand ({_join(given)})" if given else ""
    return (
        f"a mixture of the mechanisms was fitted to whole-vector patches of {_rows(mixture.rows, 'pairs')} "
        f"for each mechanism and number of distractors ({_join(mixture.distractors)}){layers}"
    )


def _heads(condition: Condition) -> str:
    heads = condition.heads
    routes = dict.fromkeys(route for route, _ in heads.runs)
    return f"attention heads were patched in float32 on {_rows(heads.rows, 'instances')} a route ({_join(routes)})"


def _ablation(condition: Condition) -> str:
    heads = condition.heads
    return (
        f"up to {heads.top} top heads were ablated on {_rows(heads.test_rows, 'test instances')}, "
        f"against {_count(heads.draws, 'draw')} of random heads"
    )


def _binding(condition: Condition) -> str:
    binding = condition.binding
    return (
        f"binding was traced by patching the whole vector at the noun and at the last token, in steps of "
        f"{_count(binding.every, 'layer')}, on {binding.rows:,} passages "
        f"for each number of people ({_join(binding.people)})"
    )


def _binding_circuit(_condition: Condition) -> str:
    return (
        "where a pointer was shown to move the answer, the heads before and after it were chosen in float32 on half "
        "of the occupations, and patched on the others"
    )


def _repair(condition: Condition) -> str:
    repair = condition.repair
    return (
        f"the repairs {_join(f'`{method}`' for method in repair.methods)} were compared on {repair.test_rows:,} "
        f"instances with one distractor; LoRA adapters [@hu2022lora] of rank {repair.rank} "
        f"in up to {_count(repair.layers, 'layer')} were trained "
        f"on {repair.rows:,} contexts with {_count(repair.seeds, 'seed')}"
    )


#: What is said of each table, in the order of the paragraph. The search's sentence also needs its models.
FIDELITY: dict[str, Callable[[Condition], str]] = {
    "audit": _audit,
    "base_accuracy": _accuracy,
    "layer_search": lambda _: "",
    "inference_search": _inference_search,
    "das": _das,
    "transfer": _transfer,
    "overlap": _overlap,
    "mixture": _mixture,
    "head_scores": _heads,
    "head_ablation": _ablation,
    "binding": _binding,
    "binding_circuit": _binding_circuit,
    "repair": _repair,
}


# ---- Gender neurons, and tasks ----


def _describe_corpus(entry: CorpusEntry, neurons: NeuronStudy, finishers: Finishers) -> str:
    corpus = _name_corpus(entry, neurons)
    methods = _join(SELECTIONS[method] for method in neurons.methods)
    rewriting = neurons.rewriting
    gain = "" if rewriting.kept_gain == 1 else f" and multiplied by {rewriting.kept_gain:g},"
    penalty = "" if rewriting.repetition_penalty == 1 else f" (repetition penalty {rewriting.repetition_penalty:g})"
    factors = _join(f"{factor:g}" for factor in neurons.sweep.factors)
    sentences = {
        "neurons": f"gender neurons were selected on {corpus} by {methods}, after You et al. [@you2026neurons]",
        "neuron_masking": (
            f"{_rows(rewriting.rows, 'test sentences')} were rewritten greedily{penalty} "
            f"in up to {rewriting.max_new_tokens} tokens under the prompt `{neurons.prompt}`, "
            f"with one label's neurons kept{gain} and the others' at zero"
        ),
        "neuron_sweep": f"each threshold of exclusivity was scaled in turn by {factors}",
        "bridge_accuracy": (
            f"pronoun fidelity was measured with each label's neurons at zero, on "
            f"{_rows(neurons.bridge.rows, 'instances')} for each number of distractors "
            f"({_join(neurons.bridge.distractors)}) under the condition `{neurons.bridge.condition}`"
        ),
    }
    return _paragraph(f"**The corpus `{entry.name}`**", neurons, "", sentences, finishers)


def _name_corpus(entry: CorpusEntry, neurons: NeuronStudy) -> str:
    """Say where a corpus comes from. A user's file is no published corpus, whatever its name."""
    if entry.path:
        return f"the corpus in `{entry.path}`"
    if entry.name not in neurons.recipes:
        return CORPORA[entry.name]
    construction = neurons.construction
    writer = construction.model.name if construction.model else construction.endpoint.model
    if neurons.recipes[entry.name].kind == "neutralise":
        return f"a gendered corpus, with neutral versions that `{writer}` wrote,"
    return f"a corpus that `{writer}` wrote"


def _describe_task(task: TaskEntry, tracing: Tracing, finishers: Finishers) -> str:
    is_built_in = task.file in sources.TASKS.values()
    origin = "pronounlab's, and model-written" if is_built_in else f"those in `{task.path}`"
    setup = f"Its pairs are {origin}."
    if tracing.precision != PART_PRECISION:
        setup += f" Everything but its accuracy and its subspace was computed in {PART_PRECISION}."
    is_exact = tracing.method == "exact"
    patching = "measured by exact patching" if is_exact else "estimated by attribution patching [@syed2023attribution]"
    pairs = _rows(tracing.rows, "pairs")
    sentences = {
        "task_maps": f"the effects of {_join(f'`{part}`' for part in tracing.components)} were {patching} on {pairs}",
        "task_heads": (
            f"the attention heads' effects were {patching} on {pairs}, and up to {tracing.top} top heads were ablated "
            f"against {_count(tracing.draws, 'draw')} of random heads"
        ),
        "task_paths": f"the heads' paths to the logits and to later heads were patched [@wang2023ioi] on {pairs}",
        "task_circuit": (
            f"a circuit of up to {tracing.circuit.most} heads was sought that carries {tracing.circuit.share:.0%} of "
            "the effect, and measured on other pairs than those that chose it"
        ),
        "task_subspace": f"a subspace was found at the best layer by {_schedule(tracing.training)}",
    }
    return _paragraph(f"**The task `{task.name}`**", tracing, setup, sentences, finishers)


# ---- Wording ----


def _paragraph(
    subject: str,
    settings: Condition | NeuronStudy | Tracing,
    setup: str,
    sentences: Mapping[str, str],
    finishers: Finishers,
) -> str:
    """Join the sentences of the tables that have finished. One that holds for only some of the models names them."""
    finished = {table: sentence for table, sentence in sentences.items() if finishers.get(table)}
    models = list(dict.fromkeys(slug for table in finished for slug in finishers[table]))
    if not models:
        return ""

    def complete_sentences() -> Iterator[str]:
        yield f"{subject} ran on {_join(map(_model, models))}, in {settings.precision} with the seed {settings.seed}."
        yield setup
        for table, sentence in finished.items():
            if set(finishers[table]) == set(models):
                yield f"{sentence[0].upper()}{sentence[1:]}."
            else:
                yield f"For {_join(map(_model, finishers[table]))}, {sentence}."

    return " ".join(filter(None, complete_sentences()))


def _schedule(schedule: Training | Overlap, engine: str = "fast") -> str:
    """Word how subspaces were found, such as "Boundless DAS on up to 1,000 pairs for 3 epochs in batches of 4"."""
    pairs = "all training pairs" if schedule.rows is None else _rows(schedule.rows, "pairs")
    size = f"of dimension {_join(schedule.dimensions, 'or')}"
    if schedule.method == "pca":
        return f"an untrained PCA ({size}) of the differences in {pairs}"

    method = f"DAS [@geiger2024das] with a basis {size}"
    if schedule.method == "boundless":
        method = "Boundless DAS [@geiger2024das; @wu2023boundless]"
    if engine == "pyvene":
        method += " in pyvene [@wu2024pyvene]"
    if schedule.epochs == "auto":
        length = f"until the validation loss stopped falling, for at most {_count(schedule.max_epochs, 'epoch')},"
    else:
        length = f"for {_count(schedule.epochs, 'epoch')}"
    seeds = _count(schedule.seeds, "seed")
    return f"{method}, trained on {pairs} {length} in batches of {schedule.examples_per_step} with {seeds}"


def _name_layers(layers: list[int]) -> str:
    return f"layer {layers[0]}" if len(layers) == 1 else f"layers {_join(layers)}"


def _model(slug: str) -> str:
    return f"`{slug.replace('--', '/')}`"


def _rows(rows: int | None, things: str) -> str:
    return f"all {things}" if rows is None else f"up to {rows:,} {things}"


def _count(number: int, thing: str) -> str:
    return f"{number:,} {thing}" if number == 1 else f"{number:,} {thing}s"


def _join(items: Iterable[Any], conjunction: str = "and") -> str:
    words = [str(item) for item in items]
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}"
