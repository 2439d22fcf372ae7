"""What a second model adds to a study."""

from collections.abc import Iterator

from pronounlab.experiments.comparison.settings import Keys
from pronounlab.experiments.declaration import PRONOUNS, Drawing, Experiment, LatexLayout, Table
from pronounlab.experiments.words import count_distractors, first_run
from pronounlab.methods.verdicts import Evidence


def _findings(tables: Evidence) -> Iterator[str]:
    if "model_differences" in tables:
        rows, where = first_run(tables["model_differences"].query("group == 'overall'"))
        row = rows[:2].iloc[-1]
        yield (
            f"Against {row.reference}{where}, its accuracy with {count_distractors(row.distractors)} differs by "
            f"{100 * row.difference:+.0f} points ({100 * row.difference_low:+.0f} to {100 * row.difference_high:+.0f})."
        )


EXPERIMENT = Experiment(
    "fidelity",
    Keys,
    title="Comparing the models",
    question="On the very same sentences, is a model better than the reference model, and does it work the same way?",
    findings=_findings,
    tables=[
        Table(
            "model_differences",
            "Accuracy",
            "Paired differences. `pronounlab compare` lists the sentences that were fixed and broken.",
            ("reference", "distractors", "group"),
            {"difference": "difference:+.2f", "fixed": "fixed:.0f", "broken": "broken:.0f"},
        ),
        Table(
            "head_agreement",
            "Head scores",
            "Only for models of the reference's shape. Heads match only where two models share their origin.",
            ("reference", "distractors", "route"),
            {"correlation": "correlation:.2f", "of ranks": "rank_correlation:.2f", "top 5% shared": "top_shared:.2f"},
            usual={"distractors": 1},
        ),
        Table(
            "subspace_angles",
            "Subspaces",
            "Principal angles in degrees, for models of the reference's width. Each subspace is at its own layer.",
            ("reference", "mechanism"),
            {
                "layer": "layer:.0f",
                "the reference's": "reference_layer:.0f",
                "mean angle": "mean_angle:.0f",
                "at random": "mean_angle_random:.0f",
                "dimensions shared": "shared:.2f",
                "by chance": "shared_random:.2f",
            },
        ),
    ],
    figures={
        "model_differences": Drawing(
            ("model_differences",), "Each model's accuracy less the reference's, by pronoun, with paired 95% intervals."
        ),
        "checkpoints": Drawing(
            ("model_differences",),
            "Accuracy along training, by pronoun. The bars are the paired 95% intervals against the reference.",
        ),
    },
    layouts={
        "model_differences": LatexLayout(
            "Accuracy less that of the reference model.",
            ("model", "condition", "distractors"),
            "group",
            "{difference:+.2f}",
            PRONOUNS,
        )
    },
)
