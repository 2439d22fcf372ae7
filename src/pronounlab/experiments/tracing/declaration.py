"""What users' tasks add to a study: their checks, and their tables, figures and findings in the report."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import pandas as pd

from pronounlab.errors import InputError
from pronounlab.experiments.declaration import Check, Drawing, Experiment, LatexLayout, Table
from pronounlab.experiments.subspaces.declaration import CONTROL_MEASURES, KIND_MEASURES, NATURAL_USE_MEASURES
from pronounlab.experiments.tracing.claims import CLAIMS
from pronounlab.experiments.tracing.findings import describe_heads, keep_main_targets
from pronounlab.experiments.tracing.settings import Keys, TaskEntry
from pronounlab.experiments.tracing.through import check_through
from pronounlab.methods.ability import doubt_ability
from pronounlab.methods.circuit_search import read_through
from pronounlab.methods.hypotheses import ANSWER
from pronounlab.methods.kinds import describe_task_kind
from pronounlab.methods.sites import LAST
from pronounlab.methods.verdicts import Evidence
from pronounlab.tasks.pairs.readers import read_pairs

#: The report's tables show so many sites of each task and component.
SHOWN_SITES = 5
#: Where no task names a hypothesis, the report leaves that column out.
USUAL_HYPOTHESIS = {"hypothesis": ANSWER}


def _list_checks(settings: Any) -> list[Check]:
    return [partial(_check_task, task, settings.seed) for task in settings.tasks]


def _check_task(task: TaskEntry, seed: int) -> None:
    """Refuse a task that cannot be read, cannot be split in three, or lacks a position or hypothesis that it names."""
    pairs = read_pairs(task.file)
    hypothesis = pairs.choose_hypothesis(task.hypothesis)
    not_test, _ = pairs.split(seed=seed)
    not_test.for_validation(seed)

    if task.position not in pairs.positions:
        raise InputError(
            f"config: tasks: {task.path} has no position {task.position!r}. Use one of: {', '.join(pairs.positions)}."
        )
    through = None if task.through is None else read_through(task.through)
    check_through(pairs, hypothesis, through, task.side)


def _warn_of_low_accuracy(table: pd.DataFrame) -> list[str]:
    """Give a warning, with the accuracy, for each row of `task_accuracy` whose model is not shown to do the task."""
    doubts = [doubt_ability(row["model"], row["task"], row) for row in table.to_dict("records")]
    return [doubt for doubt in doubts if doubt]


def _qualify_effects(table: pd.DataFrame) -> list[str]:
    """Say which models are not shown to do a task, and how many of a task's pairs cannot tell a hypothesis apart."""
    unable = table[~table.able].drop_duplicates(["model", "task"])
    sentences = [
        f"{row.model} is not shown to do the task {row.task}, so this shows what moves its answers, right or wrong."
        for row in unable.itertuples()
    ]
    if "n_shared" not in table:
        return sentences
    for row in table.drop_duplicates(["task", "hypothesis"]).itertuples():
        subject = f"In the task {row.task}, `{row.hypothesis}` predicts"
        if row.n_shared > 0:
            sentences.append(f"{subject} the same as another hypothesis in {row.n_shared:.0f} of {row.n} pairs.")
        if row.n_base > 0:
            sentences.append(f"{subject} the base's answer in {row.n_base:.0f} of {row.n} pairs, whose effect is 0.")
    return sentences


def _with_hypothesis(table: pd.DataFrame) -> pd.DataFrame:
    """Fill in the column `hypothesis`, which the results of a plain table of pairs lack."""
    return table.assign(hypothesis=table.get("hypothesis", ANSWER)).fillna({"hypothesis": ANSWER})


def _keep_largest_effects(table: pd.DataFrame, maps: Sequence[str] = ("component",)) -> pd.DataFrame:
    """Keep the sites whose effects are largest in size, in each map of each model and task, and add their `rank`."""
    table = _with_hypothesis(table)
    sizes = table.effect.abs().groupby([table[key] for key in ("model", "task", "hypothesis", *maps)])
    rank = sizes.rank("first", ascending=False)
    shown = table.assign(rank=rank)[rank <= SHOWN_SITES]
    return shown.sort_values("rank", kind="stable")


def _keep_strongest_paths(table: pd.DataFrame) -> pd.DataFrame:
    """Keep the largest paths to each target, with each target's rows together."""
    shown = _keep_largest_effects(table, maps=("to", "position"))
    targets = shown.groupby(["to", "position"], sort=False).ngroup()
    return shown.iloc[targets.argsort(kind="stable")]


def _keep_most_heads(table: pd.DataFrame) -> pd.DataFrame:
    """Keep the end of each ablation curve, where all the top heads are zeroed."""
    return table.groupby(["model", "task"], sort=False).tail(1)


def _findings(tables: Evidence) -> Iterator[str]:
    """Say of each task what its subspace and its heads do, or else that the model may not do the task."""
    if "task_accuracy" not in tables or "task_subspace" not in tables:
        return
    subspaces = _with_hypothesis(tables["task_subspace"]).set_index("task")
    for ability in tables["task_accuracy"].to_dict("records"):
        task = ability["task"]
        if task not in subspaces.index:  # A run that was cut short can leave the tables with different tasks.
            continue
        subspace = subspaces.loc[task]
        target = "the source's" if subspace.hypothesis == ANSWER else f"what `{subspace.hypothesis}` predicts"
        doubt = doubt_ability(ability["model"], task, ability)
        if doubt:
            yield doubt
        else:
            yield (
                f"It does the task {task} in {ability['accuracy']:.0%} of the prompts, and a subspace at layer "
                f"{subspace.layer} changes the answer to {target} in {subspace.iia:.0%} "
                f"(best control {subspace.best_null:.0%}). {describe_task_kind(subspace.get('kind'))}"
            ).rstrip()
            yield from describe_heads(tables, task, subspace.hypothesis)


EXPERIMENT = Experiment(
    "tasks",
    Keys,
    check=_list_checks,
    title="Your tasks",
    question=(
        "Each pair has a base and a source that differ in one thing, and so have different answers. Where in "
        "the model does that difference travel, which heads carry it, and does one subspace hold it?"
    ),
    findings=_findings,
    tables=[
        Table(
            "task_accuracy",
            "Can the model do the task?",
            "How often it gives each prompt its own answer, and how far the source's text moves the answer, in nats.",
            keys=(),
            measures={"accuracy": "accuracy:.2f", "chance": "chance:.2f", "effect of the text": "effect_text:+.2f"},
            warnings=_warn_of_low_accuracy,
        ),
        Table(
            "task_maps",
            "Where the answer comes from",
            "How far the answer moves towards the source's, in nats, when one component at one token is patched from "
            "the source into the base. The table has each component's five largest. For a hypothesis, the answer "
            "moves towards its prediction, and the effect of any control's patch is subtracted.",
            keys=("hypothesis", "component", "rank"),
            usual=USUAL_HYPOTHESIS,
            measures={"layer": "layer:.0f", "head": "head:.0f", "position": "position:", "effect": "effect:+.2f"},
            prepare=_keep_largest_effects,
            warnings=_qualify_effects,
        ),
        Table(
            "task_heads",
            "Heads",
            "The same for each head at the last token, on the training pairs.",
            keys=("hypothesis", "rank"),
            usual=USUAL_HYPOTHESIS,
            measures={"layer": "layer:.0f", "head": "head:.0f", "effect": "effect:+.2f"},
            prepare=_keep_largest_effects,
            warnings=_qualify_effects,
        ),
        Table(
            "task_ablation",
            "Ablating those heads",
            "The test pairs' accuracy as the top heads are zeroed at the last token, against as many random heads.",
            keys=(),
            measures={
                "heads": "heads:.0f",
                "base": "base_accuracy:.2f",
                "ablated": "ablated_accuracy:.2f",
                "at random": "random_accuracy:.2f",
                "margin, less random": "effect_margin:+.2f",
            },
            prepare=_keep_most_heads,
        ),
        Table(
            "task_paths",
            "Paths from the heads",
            "The effect of patching one head while all others keep their values in the base, on the training pairs. "
            "A path leads straight to the logits, or into the query, key or value of a later head. The table has "
            "the five largest to each.",
            keys=("hypothesis", "to", "position", "rank"),
            usual=USUAL_HYPOTHESIS | {"position": LAST},
            measures={"layer": "layer:.0f", "head": "head:.0f", "effect": "effect:+.2f"},
            prepare=_keep_strongest_paths,
        ),
        Table(
            "task_attention",
            "What the top heads attend to",
            "The named piece of the base that gets the most of each head's attention from the last token. "
            "All tokens without a name count as “(elsewhere)”.",
            keys=("rank",),
            measures={"layer": "layer:.0f", "head": "head:.0f", "target": "target:", "attention": "attention:.2f"},
            prepare=keep_main_targets,
        ),
        Table(
            "task_circuit",
            "The circuit",
            "A small set of heads, chosen on the training pairs and measured on the test pairs. Its sufficiency is "
            "the share of the effect that patching it gives. Its necessity is the share that is lost when it keeps "
            "its values from the base. Random sets have the same layers and positions.",
            keys=("hypothesis",),
            usual=USUAL_HYPOTHESIS,
            measures={
                "outcome": "outcome:",
                "effect": "effect:+.2f",
                "heads": "members:",
                "sufficiency": "sufficiency:.2f",
                "at random": "random_sufficiency:.2f",
                "necessity": "necessity:.2f",
                "lost at random": "random_necessity:.2f",
            },
        ),
        Table(
            "task_search",
            "The subspace's layer",
            "How often the answer becomes the source's once a subspace is swapped in, on the validation pairs. "
            "For a hypothesis, it must become the prediction.",
            keys=("hypothesis",),
            usual=USUAL_HYPOTHESIS,
            prepare=_with_hypothesis,
            measures={"layer": "layer:.0f", "IIA": "iia:.2f", "best null": "best_null:.2f", "flag": "flag:"},
            where="selected",
        ),
        Table(
            "task_subspace",
            "The subspace",
            "At that layer, on the test pairs, beside its controls.",
            keys=("hypothesis",),
            usual=USUAL_HYPOTHESIS,
            prepare=_with_hypothesis,
            measures={
                "IIA": "iia:.2f",
                **CONTROL_MEASURES,
                **KIND_MEASURES,
                **NATURAL_USE_MEASURES,
                "converged": "converged:",
                "dimensions": "dimensions:.0f",
            },
        ),
    ],
    figures={
        "task_maps": Drawing(
            ("task_maps",),
            "The effect of patching one component at one position. In a map of heads, a cell shows the layer's head "
            "whose effect is largest in size. All panels have one scale.",
        ),
        "task_heads": Drawing(("task_heads",), "The effect of patching one head at the last token."),
        "task_ablation": Drawing(
            ("task_ablation",),
            "The top heads are set to zero one after the other, on the test pairs, with 95% intervals.",
        ),
        "task_paths": Drawing(
            ("task_paths",), "The effect of each head's path, with all other heads held at their values in the base."
        ),
        "task_attention": Drawing(
            ("task_attention",), "What the top heads attend to from the bases' last token, with 95% intervals."
        ),
        "task_circuit": Drawing(
            ("task_circuit", "task_circuit_heads", "task_circuit_curve", "task_circuit_paths"),
            "The circuit's heads and the strongest others, with their strongest paths as shares of the effect. The "
            "curves are from the test pairs, with 95% intervals. A ring marks the size that the training pairs chose, "
            "and the dotted line the share that a circuit must carry.",
        ),
        "task_search": Drawing(
            ("task_search",), "Interchange accuracy at each layer, on the validation pairs, with 95% intervals."
        ),
    },
    layouts={
        "task_subspace": LatexLayout(
            "IIA of each task's subspace, and the best null control.",
            rows=("model", "task"),
            across=None,
            cell={
                "layer": "{layer:.0f}",
                "dimensions": "{dimensions:.0f}",
                "IIA": "{iia:.2f}",
                "best null": "{best_null:.2f}",
            },
        )
    },
    claims=CLAIMS,
)
