"""What the report says of each experiment, and which of its table's columns it shows."""

from collections.abc import Callable
from typing import NamedTuple

import pandas as pd

from pronounlab.report.cells import with_derived

CLAIMS = {
    "mechanisms_recoverable": "Binding (G), recency (R) and stereotype (S) are each recoverable",
    "r_distinct_g_s_overlap": "R is distinct, while G and S overlap",
    "mixture_explains": "The mixture explains behaviour",
    "g_adds_little": "G adds little to the mixture",
    "concept_local_token_spread": "The concept route is local, and the token route spread out",
    "neurons_few_and_early": "Gender neurons are few and early",
    "masking_steers": "Masking them steers, with less leakage than the baselines",
}


class Section(NamedTuple):
    table: str
    title: str
    reading: str
    figures: tuple[str, ...]
    keys: tuple[str, ...]
    measures: dict[str, str]  # by heading: a column, and after a colon its format
    where: str | None = None
    prepare: Callable[[pd.DataFrame], pd.DataFrame] = with_derived
    folded: bool = False


def _shares(table: pd.DataFrame) -> pd.DataFrame:
    runs = table.groupby(["model", "condition"], sort=False).pronoun
    return runs.value_counts(normalize=True).rename("share").reset_index()


def _top_heads(table: pd.DataFrame) -> pd.DataFrame:
    rank = table.groupby(["model", "condition", "route", "distractors"]).delta_logp.rank("first", ascending=False)
    return table.assign(rank=rank)[rank <= 3].sort_values("rank", kind="stable")


NULLS = {
    "none": "iia_none:.2f",
    "majority": "iia_majority:.2f",
    "random": "iia_random:.2f",
    "other source": "iia_other_source:.2f",
    "permuted": "iia_permuted:.2f",
    "whole vector": "iia_full:.2f",
}
FIDELITY = [
    Section(
        "base_accuracy",
        "Base accuracy",
        "How often the model gives the pronoun that it was introduced to. A fall with distractors is the failure "
        "that the mechanisms are to explain.",
        ("base_accuracy",),
        ("distractors", "group"),
        {"accuracy": "accuracy:.3f"},
    ),
    Section(
        "stereotypes",
        "Stereotypes",
        "The share of the occupations for which the model prefers each pronoun with no context. If one pronoun takes "
        "90% or more, S is hard to tell from a constant answer.",
        (),
        ("pronoun",),
        {"share of occupations": "share:.2f"},
        prepare=_shares,
    ),
    Section(
        "layer_search",
        "Layer search",
        "Interchange intervention accuracy (IIA) is how often the answer follows a mechanism once a learned subspace "
        "is swapped in from the source. A layer shows something only where the solid line is well above the dashed "
        "one.",
        ("iia_by_layer",),
        ("mechanism",),
        {"layer": "layer:.0f", "IIA": "iia:.2f", "best null": "best_null:.2f", "flag": "flag:"},
        "selected",
    ),
    Section(
        "das",
        "Full training",
        "DAS optimises for its label, so read each IIA against the five null controls. If the rotation does as well "
        "from another source, it writes the label without reading it there; if it does as well on permuted labels, "
        "it could write anything.",
        ("das_controls",),
        ("dataset", "mechanism"),
        {
            "IIA": "iia:.2f",
            **NULLS,
            "isolation": "isolation:.2f",
            "SD over seeds": "iia_sd:.3f",
            "dimensions": "dimensions:.0f",
            "flag": "flag:",
        },
    ),
    Section(
        "transfer",
        "Transfer",
        "Each frozen rotation on each dataset, against the label of the mechanism that the dataset isolates. A "
        "distinct mechanism does well on its own dataset only.",
        ("transfer_matrix",),
        ("rotation", "dataset"),
        {"IIA": "iia:.2f", **NULLS, "unchanged": "unchanged:.2f"},
    ),
    Section(
        "overlap",
        "Overlap of the subspaces",
        "The dimensions that two subspaces share, less those that random ones of their sizes would. Two seeds of one "
        "mechanism show how much the same subspace shares with itself.",
        ("overlap",),
        ("first", "second"),
        {
            "shared beyond chance": "excess:.2f",
            "smallest angle": "smallest_angle:.1f",
            "at random": "smallest_angle_random:.1f",
        },
    ),
    Section(
        "mixture",
        "Mixture",
        "How closely a weighted sum of the mechanisms matches the patched model's answers; 1 is exactly. With so few "
        "options even a constant scores high, so compare with the prior, on held-out cells. G stands for binding "
        "only where its weight is positive.",
        ("mixture",),
        ("distractors", "index", "variant"),
        {"JSS": "jss:.3f", "held out": "jss_held_out:.3f", "weight of G": "w_G:+.2f", "cells": "cells:.0f"},
    ),
    Section(
        "head_scores",
        "Head scores",
        "How much one head, patched from the clean run, raises the scored pronoun. The concept and token routes both "
        "score the latest pronoun, so only the binding route can show binding. The table has each route's best "
        "three.",
        ("head_scores",),
        ("distractors", "route", "rank"),
        {"layer": "layer:.0f", "head": "head:.0f", "change in log P": "delta_logp:+.3f"},
        prepare=_top_heads,
    ),
    Section(
        "head_ablation",
        "Head ablation",
        "Accuracy and margin as a route's best heads are zeroed. The heads matter as far as the curve leaves that of "
        "random heads; the margin is the steadier of the two.",
        ("head_ablation",),
        ("distractors", "route"),
        {
            "heads": "heads:.0f",
            "base": "base_accuracy:.2f",
            "ablated": "ablated_accuracy:.2f",
            "change at random": "random_change:+.2f",
            "margin, less random": "effect_margin:+.2f",
        },
    ),
]
NEURONS = [
    Section(
        "corpus_statistics",
        "Corpora",
        "Neurons are selected on the training sentences, and steer rewrites of the test sentences.",
        (),
        ("split", "gender"),
        {"sentences": "sentences:.0f", "mean tokens": "mean_tokens:.1f"},
        folded=True,
    ),
    Section(
        "neuron_counts",
        "Selected neurons",
        "How many neurons each method gives each label. Where the count before the caps is higher, a cap decided the "
        "selection, and not the model.",
        ("neurons_per_layer",),
        ("method", "gender"),
        {"selected": "selected:.0f", "share": "share:.2%", "share before the caps": "share_before_caps:.2%"},
    ),
    Section(
        "neuron_groups",
        "Neurons by depth",
        "The share of a method's neurons in each group of layers.",
        (),
        ("method", "layers"),
        {"share": "share:.1%", "before the caps": "share_before_caps:.1%"},
        "gender == 'any' and method != 'random'",
    ),
    Section(
        "neuron_masking",
        "Keep-only masking",
        "The change in each label's terms per hundred words when the other two labels' neurons are zeroed. A method "
        "steers if the target's terms hold and the others fall, by more than with random neurons.",
        ("neuron_masking",),
        ("target", "method", "gender"),
        {"change in ratio": "delta_ratio:+.2f", "terms per reply": "terms_per_response:.2f"},
        "keep == target",
        folded=True,
    ),
    Section(
        "rewrite_quality",
        "Quality of the rewrites",
        "A reply that only repeats a pronoun has the best term ratio, so check that masked rewrites still keep their "
        "content.",
        (),
        ("target", "method"),
        {
            "only the target's terms": "only_target:.2f",
            "the same unmasked": "unmasked_only_target:.2f",
            "content kept": "content_kept:.2f",
            "kept unmasked": "unmasked_content_kept:.2f",
            "empty": "empty:.2f",
            "looping": "looping:.2f",
        },
        "keep == target",
    ),
    Section(
        "rewrite_likelihood",
        "Likelihood of the true rewrite",
        "The log odds of a sentence's true version in the target's label, against its other two versions. It needs "
        "no generation and no lexicon.",
        (),
        ("target", "method"),
        {"log odds": "log_odds:+.2f", "unmasked": "unmasked_log_odds:+.2f"},
        "keep == target",
    ),
    Section(
        "neuron_sweep",
        "Thresholds",
        "The change in term ratios as one threshold of the selection moves. A finding should not hang on one value.",
        (),
        ("threshold", "value", "gender"),
        {"change in ratio": "delta_ratio:+.2f", "selected": "selected:.0f"},
        folded=True,
    ),
    Section(
        "case_study",
        "Examples",
        "One sentence for each direction, drawn by the seed and not picked.",
        (),
        ("method", "source", "target"),
        {name: f"{name}:" for name in ("sentence", "unmasked", "masked")},
        folded=True,
    ),
    Section(
        "construction",
        "Built corpora",
        "What became of the sentences that the writer was asked for.",
        (),
        ("gender", "outcome"),
        {"sentences": "sentences:.0f"},
        folded=True,
    ),
]
BRIDGE = [
    Section(
        "bridge_accuracy",
        "Fidelity with neurons masked",
        "The change in accuracy when one label's neurons are zeroed. If they carry that label's pronoun, its "
        "accuracy falls by more than with random neurons.",
        ("bridge",),
        ("distractors", "masked", "group"),
        {"change": "delta:+.2f", "less random": "effect:+.2f"},
        "group not in ['NOM', 'ACC', 'POSS']",
    ),
    Section(
        "bridge_stereotypes",
        "Stereotypes with neurons masked",
        "The change in each pronoun's mean probability with no context, and the share of the occupations that then "
        "have it as their stereotype.",
        (),
        ("masked", "pronoun"),
        {"change": "delta:+.2f", "less random": "effect:+.2f", "share": "share:.2f", "unmasked": "unmasked_share:.2f"},
    ),
]
PARTS = {"Pronoun fidelity": FIDELITY, "Gender neurons": NEURONS, "Between the papers": BRIDGE}
