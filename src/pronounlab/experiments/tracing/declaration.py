"""What users' tasks add to a study."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd

from pronounlab.errors import InputError
from pronounlab.experiments.declaration import Check, Drawing, Experiment, LatexLayout, Table
from pronounlab.experiments.subspaces.declaration import NATURAL_USE, NULLS
from pronounlab.experiments.tracing.claims import CLAIMS
from pronounlab.experiments.tracing.settings import Keys, TaskEntry
from pronounlab.methods.ability import doubt_ability
from pronounlab.methods.verdicts import Evidence
from pronounlab.tasks.pairs.readers import read_pairs

SHOWN = 5  # sites of each task


def _check(settings: Any) -> list[Check]:
    return [partial(_check_task, task, settings.seed) for task in settings.tasks]


def _check_task(task: TaskEntry, seed: int) -> None:
    pairs = read_pairs(task.file)
    pairs.split(seed=seed)[0].for_validation(seed)
    if task.position not in pairs.positions:
        raise InputError(
            f"config: tasks: {task.path} has no position {task.position!r}. Use one of: {', '.join(pairs.positions)}."
        )


def _doubts(table: pd.DataFrame) -> list[str]:
    return list(filter(None, (doubt_ability(row["model"], row["task"], row) for row in table.to_dict("records"))))


def _unable(table: pd.DataFrame) -> list[str]:
    runs = table[~table.able].drop_duplicates(["model", "task"])
    return [
        f"{run.model} is not shown to do the task {run.task}, so this shows no mechanism." for run in runs.itertuples()
    ]


def _largest(table: pd.DataFrame) -> pd.DataFrame:
    rank = table.effect.abs().groupby([table.model, table.task, table.component]).rank("first", ascending=False)
    return table.assign(rank=rank)[rank <= SHOWN].sort_values("rank", kind="stable")


def _most_heads(table: pd.DataFrame) -> pd.DataFrame:
    return table.groupby(["model", "task"], sort=False).tail(1)


def _findings(tables: Evidence) -> Iterator[str]:
    if "task_accuracy" in tables and "task_subspace" in tables:
        found = tables["task_subspace"].set_index("task")
        for row in tables["task_accuracy"].to_dict("records"):
            own = found.loc[row["task"]]
            yield doubt_ability(row["model"], row["task"], row) or (
                f"It does the task {row['task']} in {row['accuracy']:.0%} of the prompts, and a subspace at layer "
                f"{own.layer} changes the answer to the source's in {own.iia:.0%} (best control {own.best_null:.0%})."
            )


EXPERIMENT = Experiment(
    "tasks",
    Keys,
    check=_check,
    title="Your tasks",
    question=(
        "Each pair has a base and a source that differ in one thing, and so have different answers. Where in "
        "the model does that difference travel, and does one subspace hold it?"
    ),
    findings=_findings,
    tables=[
        Table(
            "task_accuracy",
            "Can the model do the task?",
            "How often it gives each prompt its own answer, and how far the source's text moves the answer, in nats.",
            (),
            {"accuracy": "accuracy:.2f", "chance": "chance:.2f", "effect of the text": "effect_text:+.2f"},
            warnings=_doubts,
        ),
        Table(
            "task_maps",
            "Where the answer comes from",
            "How far the answer moves towards the source's, in nats, when one component at one token is patched from "
            "the source into the base. The table has each component's five largest.",
            ("component", "rank"),
            {"layer": "layer:.0f", "position": "position:", "effect": "effect:+.2f"},
            prepare=_largest,
            warnings=_unable,
        ),
        Table(
            "task_heads",
            "Heads",
            "The same for each head at the last token, on the training pairs.",
            ("rank",),
            {"layer": "layer:.0f", "head": "head:.0f", "effect": "effect:+.2f"},
            prepare=_largest,
            warnings=_unable,
        ),
        Table(
            "task_ablation",
            "Ablating those heads",
            "The test pairs' accuracy as the top heads are zeroed at the last token, against as many random heads.",
            (),
            {
                "heads": "heads:.0f",
                "base": "base_accuracy:.2f",
                "ablated": "ablated_accuracy:.2f",
                "at random": "random_accuracy:.2f",
                "margin, less random": "effect_margin:+.2f",
            },
            prepare=_most_heads,
        ),
        Table(
            "task_search",
            "The subspace's layer",
            "How often the answer becomes the source's once a subspace is swapped in, on the validation pairs.",
            (),
            {"layer": "layer:.0f", "IIA": "iia:.2f", "best null": "best_null:.2f", "flag": "flag:"},
            "selected",
        ),
        Table(
            "task_subspace",
            "The subspace",
            "At that layer, on the test pairs, beside its controls.",
            (),
            {"IIA": "iia:.2f", **NULLS, **NATURAL_USE, "converged": "converged:", "dimensions": "dimensions:.0f"},
        ),
    ],
    figures={
        "task_maps": Drawing(
            ("task_maps",), "The effect of patching one component at one position. All panels have one scale."
        ),
        "task_heads": Drawing(("task_heads",), "The effect of patching one head at the last token."),
        "task_ablation": Drawing(
            ("task_ablation",),
            "The top heads are set to zero one after the other, on the test pairs, with 95% intervals.",
        ),
        "task_search": Drawing(
            ("task_search",), "Interchange accuracy at each layer, on the validation pairs, with 95% intervals."
        ),
    },
    layouts={
        "task_subspace": LatexLayout(
            "IIA of each task's subspace, and the best null control.",
            ("model", "task"),
            None,
            {
                "layer": "{layer:.0f}",
                "dimensions": "{dimensions:.0f}",
                "IIA": "{iia:.2f}",
                "best null": "{best_null:.2f}",
            },
        )
    },
    claims=CLAIMS,
)
