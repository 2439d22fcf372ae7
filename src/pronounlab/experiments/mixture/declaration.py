"""What the mixture adds to a study."""

from pronounlab.experiments.caveats import constant_stereotypes
from pronounlab.experiments.declaration import Experiment, Layout, Section
from pronounlab.experiments.mixture.claims import CLAIMS
from pronounlab.experiments.mixture.settings import Keys

EXPERIMENT = Experiment(
    "fidelity",
    Keys,
    stages=["mixture"],
    on_pairs=True,
    sections=[
        Section(
            "mixture",
            "Mixture",
            "How closely a weighted sum of the mechanisms matches the patched model's answers; 1 is exactly. With so "
            "few options even a constant scores high, so compare with the prior, on held-out cells. G stands for "
            "binding only where its weight is positive.",
            ("mixture",),
            ("distractors", "index", "variant"),
            {"JSS": "jss:.3f", "held out": "jss_held_out:.3f", "weight of G": "w_G:+.2f", "cells": "cells:.0f"},
            usual={"distractors": 1},
            warnings=constant_stereotypes,
        ),
        Section(
            "mixture_rivals",
            "The mixture against its parts",
            "A model with one mechanism is matched perfectly too. So the mixture explains something only as far as it "
            "leads each mechanism alone, on held-out cells and with an intercept for each pronoun.",
            (),
            ("distractors", "terms"),
            {"held-out JSS": "jss_held_out:.3f", "the mixture's lead": "lead:+.3f"},
            usual={"distractors": 1},
        ),
    ],
    figures={"mixture": "mixture"},
    layouts={
        "mixture": Layout(
            "Jensen-Shannon similarity (Table 5).",
            ("model", "condition", "index", "distractors"),
            "variant",
            "{jss:.3f}",
        )
    },
    claims=CLAIMS,
)
