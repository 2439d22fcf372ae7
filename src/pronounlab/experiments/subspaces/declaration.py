"""This declares what the subspaces add to a study and its report."""

from collections.abc import Iterator

import pandas as pd

from pronounlab.experiments.caveats import constant_stereotypes
from pronounlab.experiments.declaration import Drawing, Experiment, LatexLayout, Table
from pronounlab.experiments.subspaces.claims import CLAIMS
from pronounlab.experiments.subspaces.settings import Keys
from pronounlab.experiments.words import MECHANISM_WORDS, first_run, in_series
from pronounlab.methods.kinds import KIND_WORDING
from pronounlab.methods.verdicts import Evidence

#: As a table's `measures`: the IIA of the four null controls, and of the two references.
CONTROL_MEASURES = {
    "none": "iia_none:.2f",
    "majority": "iia_majority:.2f",
    "random": "iia_random:.2f",
    "other source": "iia_other_source:.2f",
    "permuted": "iia_permuted:.2f",
    "whole vector": "iia_full:.2f",
}
#: As a table's `measures`: the IIA of the look-alikes, and which of them a subspace is.
KIND_MEASURES = {
    "the word": "iia_word:.2f",
    "the answer": "iia_answer:.2f",
    "other mechanism": "iia_other_mechanism:.2f",
    "the subspace is": "kind:",
}
#: As a table's `measures`: whether the model itself reads what a subspace holds.
NATURAL_USE_MEASURES = {
    "effect of the text": "effect_text:+.2f",
    "of the whole vector": "effect_full:+.2f",
    "subspace's share": "share:.2f",
    "complement's": "share_complement:.2f",
}
IIA_CELL = "{iia:.2f} ({best_null:.2f})"


def _findings(tables: Evidence) -> Iterator[str]:
    """Say how often the answers follow each subspace, under `interchange`. Only there do labels follow from sources."""
    if "das" not in tables:
        return
    das = tables["das"]
    is_interchange = das.mechanism == das.dataset  # that protocol names each dataset after its mechanism
    trained = das[is_interchange & das.iia.notna()]
    for _, rows in trained.groupby("condition", sort=False):
        yield " ".join(_describe_subspaces(rows))


def _describe_subspaces(rows: pd.DataFrame) -> Iterator[str]:
    """Describe the subspaces of one condition."""
    _, remark = first_run(rows)
    results = [
        f"{MECHANISM_WORDS[row.mechanism]} in {row.iia:.0%} at layer {row.layer:.0f} (best control {row.best_null:.0%})"
        for row in rows.itertuples()
    ]
    yield f"With a subspace swapped in{remark}, its answers follow {in_series(results)}."
    if "kind" not in rows:  # as in a study of an earlier release
        return
    for kind, mechanisms in rows.groupby("kind", sort=False).mechanism:
        if kind in KIND_WORDING:
            yield f"For {in_series(mechanisms.map(MECHANISM_WORDS).tolist())}, that subspace {KIND_WORDING[kind]}."


EXPERIMENT = Experiment(
    part="fidelity",
    keys=Keys,
    stages=["search", "das", "transfer", "overlap"],
    on_pairs=True,
    as_printed={"das": {"parametrisation": "matrix_exp"}, "transfer": {"trained_on": "GR"}},
    title="Three mechanisms",
    question=(
        "A model might bind the pronoun to the person (binding, G), repeat the latest pronoun "
        "(recency, R), or go by the occupation (stereotype, S). Does each have a subspace of the "
        "model's activations? Distributed alignment search (DAS) learns one, and swaps it in from "
        "a second sentence. Interchange intervention accuracy (IIA) is how often the answer then "
        "follows that mechanism."
    ),
    findings=_findings,
    tables=[
        Table(
            table="layer_search",
            title="Layer search",
            reading="The selected layer of each mechanism.",
            keys=("mechanism",),
            measures={
                "layer": "layer:.0f",
                "IIA": "iia:.2f",
                "best null": "best_null:.2f",
                "the subspace is": "kind:",
                "flag": "flag:",
            },
            where="selected",
            warnings=constant_stereotypes,
        ),
        Table(
            table="das",
            title="Full training",
            reading=(
                "DAS optimises for its label, so read each IIA against the four null controls: no "
                "intervention, the commonest label, a random subspace and another source. Permuted "
                "labels and the whole vector are only references. A share far above 1, with a "
                "negative complement, means that training built the effect. A subspace is only the word "
                "if swapping the same token at layer 0 does much the same, only the answer if the options' "
                "own directions do, and shared if it and another mechanism's can stand in for each other."
            ),
            keys=("dataset", "mechanism"),
            measures={
                "IIA": "iia:.2f",
                **CONTROL_MEASURES,
                **KIND_MEASURES,
                **NATURAL_USE_MEASURES,
                "converged": "converged:",
                "isolation": "isolation:.2f",
                "SD over seeds": "iia_sd:.3f",
                "dimensions": "dimensions:.0f",
                "flag": "flag:",
            },
            warnings=constant_stereotypes,
        ),
        Table(
            table="noun_exchange",
            title="Binding or copying",
            reading=(
                "How far the answer moves, in nats, when the context's two nouns are exchanged and "
                "its pronouns stay in place. A model that only copies a pronoun does not move."
            ),
            keys=("order",),
            measures={"margin": "margin:+.2f", "exchanged": "exchanged_margin:+.2f", "effect": "effect:+.2f"},
        ),
        Table(
            table="positive_control",
            title="Positive control",
            reading=(
                "Each schedule of training on G at the introduction's pronoun, in an early layer, "
                "where it must be. A schedule that fails here cannot show that a mechanism is "
                "absent."
            ),
            keys=("schedule",),
            measures={"IIA": "iia:.2f", "best null": "best_null:.2f", **NATURAL_USE_MEASURES},
        ),
        Table(
            table="transfer",
            title="Transfer",
            reading=(
                "Each frozen rotation on each dataset, against the label of the mechanism that the "
                "dataset isolates. A distinct mechanism does well on its own dataset only."
            ),
            keys=("rotation", "dataset"),
            measures={"IIA": "iia:.2f", **CONTROL_MEASURES, "unchanged": "unchanged:.2f"},
            warnings=constant_stereotypes,
        ),
        Table(
            table="overlap",
            title="Overlap of the subspaces",
            reading=(
                "The dimensions that two subspaces share, less those that random ones of their "
                "sizes would. Two seeds of one mechanism show how much the same subspace shares "
                "with itself. Late layers also hold the answer, so the verdict is on the figure "
                "without its directions."
            ),
            keys=("first", "second"),
            measures={
                "shared beyond chance": "excess:.2f",
                "without the answer": "projected_excess:.2f",
                "smallest angle": "smallest_angle:.1f",
                "at random": "smallest_angle_random:.1f",
            },
        ),
    ],
    figures={
        "iia_by_layer": Drawing(
            tables=("layer_search",),
            caption=(
                "Interchange accuracy at each layer, on the validation occupations, with 95% "
                "intervals. A layer shows something only where the solid line is well above the "
                "dashed one. Rings mark the selected layers."
            ),
        ),
        "das_controls": Drawing(
            tables=("das",),
            caption=(
                "Each subspace at its layer, on the test occupations, with its 95% interval. It "
                "counts as far as it lies to the right of the best of four null controls. If the word, "
                "the answer or another mechanism's subspace does much the same, it is no mechanism, and its "
                "row says so. The word is the same token swapped at layer 0, and the answer is the "
                "options' own directions. Their marks stand just below the row."
            ),
        ),
        "transfer_matrix": Drawing(
            tables=("transfer",),
            caption=(
                "Each frozen subspace on each mechanism's pairs, with the best null control in "
                "brackets. A distinct mechanism does well on its own pairs only."
            ),
        ),
        "overlap": Drawing(
            tables=("overlap",),
            caption="The dimensions that two subspaces share beyond chance, with 95% intervals.",
        ),
    },
    layouts={
        "layer_search": LatexLayout(
            caption="Best layer and IIA (Table 2).",
            rows=("model", "condition", "mechanism"),
            across=None,
            cell={"layer": "{layer:.0f}", "IIA": "{iia:.2f}", "best null": "{best_null:.2f}"},
            where="selected",
        ),
        "das": LatexLayout(
            caption="IIA after full training, and the best null control (Table 3).",
            rows=("model", "condition", "mechanism", "layer"),
            across="dataset",
            cell=IIA_CELL,
        ),
        "transfer": LatexLayout(
            caption="IIA of each frozen rotation, and the best null control (Table 4).",
            rows=("model", "condition", "rotation", "layer"),
            across="dataset",
            cell=IIA_CELL,
        ),
    },
    claims=CLAIMS,
)
