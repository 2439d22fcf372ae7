"""The jobs of the smoke study that hold a model, by rule."""

MODEL_JOBS = {
    "base_accuracy": 1,
    "stereotypes": 3,
    "search_layer": 3,
    "inference_search": 1,
    "train": 9,
    "transfer": 1,
    "patch": 2,
    "head_scores": 2,
    "head_ablation": 2,
    "ask_model": 1,
    "neuron_statistics": 1,
    "rewrite_unmasked": 1,
    "rewrite_masked": 4,
    "sweep": 1,
}
