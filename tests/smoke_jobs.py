"""The jobs of the smoke study that hold a model, by rule."""

MODEL_JOBS = {
    "base_accuracy": 4,
    "stereotypes": 4,
    "search_layer": 4,
    "inference_search": 1,
    "train": 12,
    "transfer": 2,
    "overlap": 1,
    "patch": 3,
    "head_scores": 5,
    "head_ablation": 5,
    "head_controls": 5,
    "positive_control": 3,
    "noun_exchange": 1,
    "rewrite_matched": 1,
    "ask_model": 1,
    "neuron_statistics": 1,
    "rewrite_unmasked": 1,
    "rewrite_masked": 4,
    "sweep": 1,
    "bridge_papers": 1,
}
