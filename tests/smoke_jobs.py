"""The jobs of the smoke study, and the comparison of their results."""

import pandas as pd

#: The number of jobs that hold a model, by rule.
MODEL_JOBS = {
    "audit_scores": 1,
    "audit_writing": 1,
    "base_accuracy": 5,
    "stereotypes": 5,
    "search_layer": 4,
    "inference_search": 1,
    "search_mechanism": 3,
    "train": 15,
    "transfer": 2,
    "overlap": 1,
    "patch": 3,
    "head_scores": 5,
    "repair_head_scores": 1,
    "head_ablation": 5,
    "head_controls": 5,
    "binding_patches": 1,
    "binding_edits": 1,
    "positive_control": 5,
    "noun_exchange": 2,
    "rewrite_matched": 1,
    "ask_model": 1,
    "neuron_statistics": 1,
    "rewrite_unmasked": 1,
    "rewrite_masked": 4,
    "sweep": 1,
    "bridge_papers": 1,
    "task_accuracy": 1,
    "task_maps": 1,
    "task_heads": 1,
    "task_subspace": 1,
    "repair_binding": 1,
    "try_repair": 8,
}
EXAMPLES = [
    "behaviour",
    "subspaces",
    "mixture",
    "heads",
    "binding",
    "repair",
    "neurons",
    "rewriting",
    "bridge",
    "tracing",
]
MODEL_JOBS |= {f"example_{name}": 1 for name in EXAMPLES}


def assert_same_frame(ours, expected, name, tolerance=0.0):
    if tolerance:  # These magnify rounding: ratios of two figures near zero, and the arccosine of nearly 1.
        stable = "^(?!built|share_(com|low|high)|share$|.*smallest_angle)"
        ours = ours.filter(regex=stable)
        expected = expected.filter(regex=stable)
        # pandas 2 stores a column of missing text without a type.
        empty = ours.columns[ours.isna().all() & expected.isna().all()]
        ours = ours.drop(columns=empty)
        expected = expected.drop(columns=empty)
    pd.testing.assert_frame_equal(ours, expected, check_dtype=False, rtol=tolerance, atol=tolerance, obj=name)
