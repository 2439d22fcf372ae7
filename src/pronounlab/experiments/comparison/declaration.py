"""This declares what a second model adds to a study and its report."""

from collections.abc import Iterator

from pronounlab.experiments.comparison.settings import Keys
from pronounlab.experiments.declaration import WITHOUT_CASES, Drawing, Experiment, LatexLayout, Table
from pronounlab.experiments.words import count_distractors, first_run
from pronounlab.methods.verdicts import Evidence


def _findings(tables: Evidence) -> Iterator[str]:
    """Give the difference in overall accuracy, at the second number of distractors or else the only one."""
    if "model_differences" not in tables:
        return
    rows, remark = first_run(tables["model_differences"].query("group == 'overall'"))
    row = rows.head(2).iloc[-1]
    points = 100 * row.difference
    low = 100 * row.difference_low
    high = 100 * row.difference_high
    yield (
        f"Against {row.reference}{remark}, its accuracy with {count_distractors(row.distractors)} "
        f"differs by {points:+.0f} points ({low:+.0f} to {high:+.0f})."
    )


EXPERIMENT = Experiment(
    part="fidelity",
    keys=Keys,
    title="Comparing the models",
    question="On the very same sentences, is a model better than the reference model, and does it work the same way?",
    findings=_findings,
    tables=[
        Table(
            table="model_differences",
            title="Accuracy",
            reading="Paired differences. `pronounlab compare` lists the sentences that were fixed and broken.",
            keys=("reference", "distractors", "group"),
            measures={"difference": "difference:+.2f", "fixed": "fixed:.0f", "broken": "broken:.0f"},
        ),
        Table(
            table="head_agreement",
            title="Head scores",
            reading="Only for models of the reference's shape. Heads match only where two models share their origin.",
            keys=("reference", "distractors", "route"),
            measures={
                "correlation": "correlation:.2f",
                "of ranks": "rank_correlation:.2f",
                "top 5% shared": "top_shared:.2f",
            },
            usual={"distractors": 1},
        ),
        Table(
            table="subspace_angles",
            title="Subspaces",
            reading=(
                "Principal angles in degrees, for models of the reference's width. Each subspace is at its own layer."
            ),
            keys=("reference", "mechanism"),
            measures={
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
            tables=("model_differences",),
            caption="Each model's accuracy less the reference's, by pronoun, with paired 95% intervals.",
        ),
        "checkpoints": Drawing(
            tables=("model_differences",),
            caption=(
                "Accuracy along training, by pronoun. The bars are the paired 95% intervals against the reference."
            ),
        ),
    },
    layouts={
        "model_differences": LatexLayout(
            caption="Accuracy less that of the reference model.",
            rows=("model", "condition", "distractors"),
            across="group",
            cell="{difference:+.2f}",
            where=WITHOUT_CASES,
        )
    },
)
