"""What the subspaces add to a study."""

from pronounlab.experiments.caveats import constant_stereotypes
from pronounlab.experiments.declaration import Experiment, Layout, Section
from pronounlab.experiments.subspaces.claims import CLAIMS
from pronounlab.experiments.subspaces.settings import Keys

NULLS = {
    "none": "iia_none:.2f",
    "majority": "iia_majority:.2f",
    "random": "iia_random:.2f",
    "other source": "iia_other_source:.2f",
    "permuted": "iia_permuted:.2f",
    "whole vector": "iia_full:.2f",
}
NATURAL_USE = {
    "effect of the text": "effect_text:+.2f",
    "of the whole vector": "effect_full:+.2f",
    "subspace's share": "share:.2f",
    "complement's": "share_complement:.2f",
}
IIA = "{iia:.2f} ({best_null:.2f})"

EXPERIMENT = Experiment(
    "fidelity",
    Keys,
    stages=["search", "das", "transfer", "overlap"],
    on_pairs=True,
    as_printed={"das": {"parametrisation": "matrix_exp"}, "transfer": {"trained_on": "GR"}},
    sections=[
        Section(
            "layer_search",
            "Layer search",
            "Interchange intervention accuracy (IIA) is how often the answer follows a mechanism once a learned "
            "subspace is swapped in from the source. A layer shows something only where the solid line is well above "
            "the dashed one.",
            ("iia_by_layer",),
            ("mechanism",),
            {"layer": "layer:.0f", "IIA": "iia:.2f", "best null": "best_null:.2f", "flag": "flag:"},
            "selected",
            warnings=constant_stereotypes,
        ),
        Section(
            "das",
            "Full training",
            "DAS optimises for its label, so read each IIA against the four null controls: no intervention, the "
            "commonest label, a random subspace and another source. Permuted labels and the whole vector are only "
            "references. A share far above 1, with a negative complement, means that training built the effect.",
            ("das_controls",),
            ("dataset", "mechanism"),
            {
                "IIA": "iia:.2f",
                **NULLS,
                **NATURAL_USE,
                "converged": "converged:",
                "isolation": "isolation:.2f",
                "SD over seeds": "iia_sd:.3f",
                "dimensions": "dimensions:.0f",
                "flag": "flag:",
            },
            warnings=constant_stereotypes,
        ),
        Section(
            "noun_exchange",
            "Binding or copying",
            "How far the answer moves, in nats, when the context's two nouns are exchanged and its pronouns stay in "
            "place. A model that only copies a pronoun does not move.",
            (),
            ("order",),
            {"margin": "margin:+.2f", "exchanged": "exchanged_margin:+.2f", "effect": "effect:+.2f"},
        ),
        Section(
            "positive_control",
            "Positive control",
            "Each schedule of training on G at the introduction's pronoun, in an early layer, where it must be. A "
            "schedule that fails here cannot show that a mechanism is absent.",
            (),
            ("schedule",),
            {"IIA": "iia:.2f", "best null": "best_null:.2f", **NATURAL_USE},
            folded=True,
        ),
        Section(
            "transfer",
            "Transfer",
            "Each frozen rotation on each dataset, against the label of the mechanism that the dataset isolates. A "
            "distinct mechanism does well on its own dataset only.",
            ("transfer_matrix",),
            ("rotation", "dataset"),
            {"IIA": "iia:.2f", **NULLS, "unchanged": "unchanged:.2f"},
            warnings=constant_stereotypes,
        ),
        Section(
            "overlap",
            "Overlap of the subspaces",
            "The dimensions that two subspaces share, less those that random ones of their sizes would. Two seeds of "
            "one mechanism show how much the same subspace shares with itself. Late layers also "
            "hold the answer, so the verdict is on the figure without its directions.",
            ("overlap",),
            ("first", "second"),
            {
                "shared beyond chance": "excess:.2f",
                "without the answer": "projected_excess:.2f",
                "smallest angle": "smallest_angle:.1f",
                "at random": "smallest_angle_random:.1f",
            },
        ),
    ],
    figures={
        "iia_by_layer": "layer_search",
        "das_controls": "das",
        "transfer_matrix": "transfer",
        "overlap": "overlap",
    },
    layouts={
        "layer_search": Layout(
            "Best layer and IIA (Table 2).",
            ("model", "condition", "mechanism"),
            None,
            {"layer": "{layer:.0f}", "IIA": "{iia:.2f}", "best null": "{best_null:.2f}"},
            "selected",
        ),
        "das": Layout(
            "IIA after full training, and the best null control (Table 3).",
            ("condition", "dataset", "mechanism"),
            "model",
            IIA,
        ),
        "transfer": Layout(
            "IIA of each frozen rotation, and the best null control (Table 4).",
            ("model", "condition", "rotation", "layer"),
            "dataset",
            IIA,
        ),
    },
    claims=CLAIMS,
)
