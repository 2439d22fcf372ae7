"""This declares what the mixture adds to a study and its report."""

from pronounlab.experiments.caveats import constant_stereotypes
from pronounlab.experiments.declaration import Drawing, Experiment, LatexLayout, Table
from pronounlab.experiments.mixture.claims import CLAIMS
from pronounlab.experiments.mixture.settings import Keys

EXPERIMENT = Experiment(
    part="fidelity",
    keys=Keys,
    stages=["mixture"],
    on_pairs=True,
    title="How the mechanisms combine",
    question=(
        "Do the three mechanisms, weighted and summed, predict how the model answers once a whole "
        "vector is swapped in from another sentence?"
    ),
    tables=[
        Table(
            table="mixture",
            title="Mixture",
            reading=(
                "How closely a weighted sum of the mechanisms matches the patched model's answers; "
                "1 is exactly. With so few options even a constant scores high, so compare with "
                "the best constant, on held-out cells. G stands for binding only where its weight is "
                "positive."
            ),
            keys=("distractors", "index", "variant"),
            measures={
                "JSS": "jss:.3f",
                "held out": "jss_held_out:.3f",
                "weight of G": "w_G:+.2f",
                "cells": "cells:.0f",
            },
            usual={"distractors": 1},
            warnings=constant_stereotypes,
        ),
        Table(
            table="mixture_rivals",
            title="The mixture against its parts",
            reading=(
                "A model with one mechanism is matched perfectly too. So the mixture explains "
                "something only as far as it leads each mechanism alone, on held-out cells and "
                "with an intercept for each pronoun."
            ),
            keys=("distractors", "terms"),
            measures={"held-out JSS": "jss_held_out:.3f", "the mixture's lead": "lead:+.3f"},
            usual={"distractors": 1},
        ),
    ],
    figures={
        "mixture": Drawing(
            tables=("mixture",),
            caption=(
                "How closely each mixture matches the model on cells that it was not fitted to, "
                "with 95% intervals; 1 is exactly. The shaded rows are baselines. A cell is the "
                "rows for which binding, recency and stereotype predict the same three pronouns, "
                "counted either as the base has them or after the patch."
            ),
        ),
    },
    layouts={
        "mixture": LatexLayout(
            caption="Jensen-Shannon similarity (Table 5), with the cells indexed by the base or as patched.",
            rows=("model", "condition", "distractors", "variant"),
            across="index",
            cell="{jss:.3f}",
            counted="cells",
        )
    },
    claims=CLAIMS,
)
