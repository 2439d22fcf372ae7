"""The report's sentences on a task's heads: their paths, what they attend to, and the circuit."""

from collections.abc import Iterator

import pandas as pd

from pronounlab.experiments.words import in_series
from pronounlab.methods.circuit_search import describe_circuit
from pronounlab.methods.recovery import NATS
from pronounlab.methods.sites import LOGITS
from pronounlab.methods.verdicts import Evidence

#: A sentence names at most so many heads of a kind.
NAMED_HEADS = 4


def describe_heads(tables: Evidence, task: str, hypothesis: str) -> Iterator[str]:
    """Give sentences on one model's heads in a task, from those of the tables that have rows for it."""
    rows = {name: table[table.task == task] for name, table in tables.items() if name.startswith("task_")}
    rows = {name: table for name, table in rows.items() if not table.empty}
    if "task_paths" in rows:
        paths = rows["task_paths"]
        if "hypothesis" in paths:
            paths = paths[paths.hypothesis.isna() | (paths.hypothesis == hypothesis)]
        sentences = [_describe_paths(into) for _, into in paths.groupby(["to", "position"], sort=False)]
        if "task_attention" in rows:
            sentences.append(_describe_attention(rows["task_attention"]))
        yield f"The task {task}: {' '.join(sentences)}"
    if "task_circuit" in rows:
        yield f"The task {task}: {describe_circuit(rows['task_circuit'].iloc[0])}"


def _describe_paths(paths: pd.DataFrame) -> str:
    """Name the senders whose paths to one target have an effect of at least NATS, with an interval that excludes 0."""
    first = paths.iloc[0]
    end = "straight to the logits" if first["to"] == LOGITS else f"into {first['to']} at {first.position}"
    helping = paths[(paths.effect >= NATS) & (paths.effect_low > 0)].nlargest(NAMED_HEADS, "effect")
    opposing = paths[(paths.effect <= -NATS) & (paths.effect_high < 0)].nsmallest(NAMED_HEADS, "effect")

    sentence = f"No head's path {end} clearly adds {NATS} nats."
    if len(helping) > 0:
        sentence = f"The strongest paths {end}, in nats, come from {_list_with_effects(helping)}."
    if len(opposing) > 0:
        sentence += f" Against the effect: {_list_with_effects(opposing)}."
    return sentence


def _list_with_effects(paths: pd.DataFrame) -> str:
    return in_series([f"{row['layer']}.{row['head']} ({row['effect']:+.2f})" for row in paths.to_dict("records")])


def keep_main_targets(attention: pd.DataFrame) -> pd.DataFrame:
    """Keep the target that each head attends to most, and add the head's `rank` among its task's top heads."""
    largest = attention.groupby(["model", "task", "layer", "head"], sort=False).attention.idxmax()
    kept = attention.loc[largest]
    return kept.assign(rank=kept.groupby(["model", "task"]).cumcount() + 1)


def _describe_attention(attention: pd.DataFrame) -> str:
    rows = keep_main_targets(attention)[:NAMED_HEADS].to_dict("records")
    parts = [f"{row['layer']}.{row['head']} to `{row['target']}` ({row['attention']:.0%})" for row in rows]
    return f"The top heads attend most as follows: {in_series(parts)}."
