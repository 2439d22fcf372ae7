"""What base accuracy and the stereotypes add to a study."""

import pandas as pd

from pronounlab.experiments.behaviour.settings import Keys
from pronounlab.experiments.declaration import Experiment, Layout, Section


def _shares(table: pd.DataFrame) -> pd.DataFrame:
    runs = table.groupby(["model", "condition"], sort=False).pronoun
    return runs.value_counts(normalize=True).rename("share").reset_index()


def _join_distractors(table: pd.DataFrame) -> pd.DataFrame:
    percent = (100 * table.accuracy).map("{:.1f}".format)
    cells = table.assign(cell=percent, counts=table.distractors.astype(str))
    joined = cells.groupby(["model", "condition", "group"], sort=False)[["cell", "counts"]].agg(" / ".join)
    return joined.reset_index().rename(columns={"counts": "distractors"})


EXPERIMENT = Experiment(
    "fidelity",
    Keys,
    stages=["behaviour"],
    as_printed={"behaviour": {"distractors": [0, 1], "rows": 500, "selection": "first"}},
    sections=[
        Section(
            "base_accuracy",
            "Base accuracy",
            "How often the model gives the pronoun that it was introduced to. A fall with distractors is the failure "
            "that the mechanisms are to explain.",
            ("base_accuracy",),
            ("distractors", "group"),
            {"accuracy": "accuracy:.3f"},
            usual={"distractors": 1},
        ),
        Section(
            "stereotypes",
            "Stereotypes",
            "The share of the occupations for which the model prefers each pronoun with no context. If one pronoun "
            "takes 90% or more, S is hard to tell from a constant answer.",
            (),
            ("pronoun",),
            {"share of occupations": "share:.2f"},
            prepare=_shares,
        ),
    ],
    figures={"base_accuracy": "base_accuracy"},
    layouts={
        "base_accuracy": Layout(
            "Base accuracy in percent (Table 8).",
            ("model", "condition", "distractors"),
            "group",
            "{cell}",
            prepare=_join_distractors,
        ),
        "stereotypes": Layout(
            "The preferred pronoun with no context (Table 9).", ("condition", "occupation"), "model", "{pronoun}"
        ),
    },
)
