"""The workload `study`: the whole `snakemake` command for Tables 2 to 4, and the work that it cannot avoid.

The command runs first, in an empty folder. Its pairs and its chosen layers then say what the peer has to do.
"""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import psutil
import yaml

from bench.operations import TokenCost
from bench.workloads import CLOZE, DEFAULTS, PRECISION, TEMPLATES
from pronounlab.engine.tree import PrefixTree
from pronounlab.experiments.asking import ask
from pronounlab.experiments.subspaces.layers import selected_layers
from pronounlab.experiments.subspaces.settings import earlier_that_agrees
from pronounlab.files.artifacts import read_frame, read_frames
from pronounlab.locations import PROJECT
from pronounlab.methods.controls import with_other_sources
from pronounlab.methods.settings import Training
from pronounlab.models.adapter import LoadedModel
from pronounlab.study.config import merge, read_study
from pronounlab.tasks.pronouns.instances import blank_out, restore, store
from pronounlab.tasks.pronouns.mechanisms import DIAGNOSTIC, trainings
from pronounlab.tasks.pronouns.pairs import TRAINING, draw_pairs

STUDY_FILE = Path(__file__).with_suffix(".yaml")
SCALED_SECTIONS = ("behaviour", "search", "training", "transfer")
POLL = 0.5  # seconds between two looks at the command's memory
#: Rows that agree in these columns are the same run of the model.
RUN_KEY = ["layer", "intervention", "base", "source"]


class CommandCost(NamedTuple):
    seconds: float
    peak_mb: float  # of all its processes together


def scaled_config(model: str, scale: float) -> dict[str, Any]:
    """Return the workload's study for this model, with `scale` times its rows."""
    config = merge(yaml.safe_load(STUDY_FILE.read_bytes()), {"precision": PRECISION, "fidelity": {"models": [model]}})
    for section in SCALED_SECTIONS:
        settings = config["fidelity"][section]
        for key in settings.keys() & {"rows", "evaluation_rows"}:
            settings[key] = max(len(DIAGNOSTIC), round(settings[key] * scale))
    return config


def run_command(config: dict[str, Any], folder: Path) -> CommandCost:
    """Run the study in `folder` as a user would, from the start of Snakemake to its report."""
    (folder / "study.yaml").write_text(yaml.safe_dump(config))
    command = [sys.executable, "-m", "snakemake", "--snakefile", str(PROJECT / "Snakefile")]
    command += ["--profile", str(PROJECT / "profiles/local"), "--configfile", "study.yaml"]

    log = folder / "snakemake.log"
    peak_bytes = 0
    started = time.perf_counter()
    with log.open("w") as output, psutil.Popen(command, cwd=folder, stdout=output, stderr=subprocess.STDOUT) as process:
        status = None
        while status is None:
            with suppress(psutil.NoSuchProcess):
                all_processes = [process, *process.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(each.memory_info().rss for each in all_processes))
            with suppress(psutil.TimeoutExpired):
                status = process.wait(POLL)
    seconds = time.perf_counter() - started
    if status:
        sys.exit(f"The study failed:\n{log.read_text()}")
    return CommandCost(seconds, peak_bytes / 1e6)


class Problem(NamedTuple):
    """One mechanism's pairs at one layer, on which a subspace is trained from each seed, and a twin."""

    stage: str
    layer: int
    pairs: pd.DataFrame
    schedule: Training
    first_loss: float  # that the study found, at the first seed's first step

    @property
    def examples(self) -> int:
        """The number of examples in all steps of all its subspaces."""
        subspaces = self.schedule.seeds + 1 if self.schedule.has_twin else self.schedule.seeds
        return subspaces * int(self.schedule.epochs) * len(self.pairs)


class FinishedStudy:
    """Lists the distinct trainings and evaluations of the study in `folder`. Neither side need do any other."""

    def __init__(self, config: dict[str, Any], folder: Path) -> None:
        self.condition = read_study(merge(DEFAULTS, config)).conditions["main"]
        results = folder / "results" / config["study"]
        (self.run,) = results.glob("models/*/main")
        self.instances = read_frame(results / "data/main/instances.parquet")
        self.stored_pairs = read_frames(self.run / f"pairs/{dataset}.parquet" for dataset in DIAGNOSTIC)
        self.layers = selected_layers(read_frame(self.run / "layer_search.parquet"))

        self.problems: list[Problem] = []
        self._evaluations: list[pd.DataFrame] = []
        self._add_search()
        self._add_full_training()

        #: Each dataset's test pairs in Table 4, with the labels of the mechanism that it isolates.
        self.transfer_pairs = pd.concat(
            self._draw(["test"], self.condition.transfer.rows, isolated, dataset)
            for dataset, isolated in DIAGNOSTIC.items()
        )
        for dataset, mechanism in DIAGNOSTIC.items():
            self._add_controls(f"{mechanism}-{dataset}", self.layers[mechanism], self.transfer_pairs)

        #: A row for each run of a pair under an intervention.
        self.evaluations = pd.concat(self._evaluations).drop_duplicates(RUN_KEY)

    def _draw(self, splits: list[str], rows: int | None, mechanism: str, dataset: str | None = None) -> pd.DataFrame:
        pairs = self.stored_pairs if dataset is None else self.stored_pairs[self.stored_pairs.dataset == dataset]
        return draw_pairs(TEMPLATES, pairs, splits, rows, self.condition.seed, [mechanism])

    def _add_search(self) -> None:
        search = self.condition.search
        curves = read_frames(self.run.glob("search/layer-*.curves.parquet"))
        for first_step in curves[curves.step == 0].itertuples():
            mechanism = first_step.mechanism
            pairs = self._draw(["train"], search.rows, mechanism)
            problem = Problem("search", first_step.layer, pairs, search, first_step.loss)
            self._add_problem(mechanism, problem, self._draw(["validation"], search.evaluation_rows, mechanism))

    def _add_full_training(self) -> None:
        training = self.condition.training
        for mechanism, dataset in trainings("table1"):
            agreeing = earlier_that_agrees(mechanism, dataset)
            if agreeing is not None and self.layers[agreeing] == self.layers[mechanism]:
                continue
            name = f"{mechanism}-{dataset}"
            first_loss = read_frame(self.run / f"das/{name}.curves.parquet").loss[0]
            pairs = self._draw(list(TRAINING), training.rows, mechanism, dataset)
            problem = Problem("das", self.layers[mechanism], pairs, training, first_loss)
            self._add_problem(name, problem, self._draw(["test"], training.evaluation_rows, mechanism, dataset))

    def _add_problem(self, name: str, problem: Problem, test_pairs: pd.DataFrame) -> None:
        self.problems.append(problem)
        self._add_controls(name, problem.layer, test_pairs)
        further_seeds = [f"{name} seed {seed}" for seed in range(1, problem.schedule.seeds)]
        self._add_evaluations([f"{name} before its last part", *further_seeds], problem.layer, test_pairs)

    def _add_controls(self, name: str, layer: int, pairs: pd.DataFrame) -> None:
        """List a subspace's evaluation with its controls. A random subspace has the size of the trained one."""
        random = [f"{name} random {draw}" for draw in range(self.condition.das.random_subspaces)]
        self._add_evaluations([name, "answer"], layer, with_other_sources(pairs))
        self._add_evaluations(["full", f"{name} twin", f"{name} complement", *random], layer, pairs)

    def _add_evaluations(self, interventions: list[str], layer: int, pairs: pd.DataFrame) -> None:
        self._evaluations += [pairs.assign(layer=layer, intervention=name) for name in interventions]

    @property
    def unpatched(self) -> pd.DataFrame:
        """The passages of the controls `none` and `text`, in the column `text`."""
        pairs = self.evaluations[self.evaluations.intervention == "full"]
        sides = [pairs.assign(**store("text", restore(pairs, side))) for side in ("base", "source")]
        return pd.concat(sides).drop_duplicates("text")


def study_operations(model: LoadedModel, study: FinishedStudy) -> float:
    """Count the products that no exact method avoids: each token once, and each intervention from its layer up."""
    cost = TokenCost.of(model)
    resuming = sum(cost.reading(cost.layers - 1 - layer) for layer in study.evaluations.layer)
    for problem in study.problems:  # With frozen weights, the backward pass costs as much as the forward one.
        resuming += 2 * problem.examples * cost.reading(cost.layers - 1 - problem.layer)
    return _unpatched_operations(model, study) + resuming


def _unpatched_operations(model: LoadedModel, study: FinishedStudy) -> float:
    """Count each token of the study's prefix tree once, as far up as any of its uses needs it."""
    cost = TokenCost.of(model)
    uses = []  # of a context: its tokens, the operations of each before its last, and those of the last

    trained_pairs = [problem.pairs.assign(layer=problem.layer) for problem in study.problems]
    pairs = pd.concat([*trained_pairs, study.evaluations]).drop_duplicates(["layer", "base", "source"])
    for layer, layer_pairs in pairs.groupby("layer"):
        up_to_layer = (layer + 1) * cost.block
        for base in ask(model, CLOZE, layer_pairs, "base"):
            uses.append((base.context, cost.passing(cost.layers), up_to_layer))
        for source in ask(model, CLOZE, layer_pairs, "source"):
            uses.append((source.context, cost.passing(layer + 1), up_to_layer))

    tasks = [blank_out(task.sentence, task.case) for task in TEMPLATES.tasks]  # which probe the stereotypes
    probe = pd.DataFrame(store("text", tasks)).assign(case=[task.case for task in tasks], order=0)
    for passages in (study.unpatched, study.instances, probe):
        for query in ask(model, CLOZE, passages, "text"):
            uses.append((query.context, cost.passing(cost.layers), cost.reading(cost.layers)))

    tree = PrefixTree(context for context, _, _ in uses)
    by_node = np.zeros(len(tree))
    for context, before_last, last in uses:
        path = tree.paths[context]
        needed = np.append(np.full(len(path) - 1, before_last), last)
        by_node[path] = np.maximum(by_node[path], needed)
    return float(by_node.sum())
