"""What is known of common models without asking the hub, so that a study can be planned offline."""

from typing import NamedTuple

TINY_FAMILIES = ("llama", "mistral", "gemma2", "gemma3", "qwen2", "qwen3", "olmo2", "gpt2", "gpt_neox")
TINY_LAYERS = 4
# About what training holds: vectors of the model's width for each token and layer, and float32 matrices for a rotation.
HELD_VECTORS, HELD_MATRICES = 20, 12


class Shape(NamedTuple):
    layers: int
    width: int
    parameters: float


CATALOGUE = {
    "meta-llama/Llama-3.1-8B-Instruct": Shape(32, 4096, 8.0e9),
    "meta-llama/Llama-3.1-70B-Instruct": Shape(80, 8192, 70.6e9),
    "google/gemma-2-9b-it": Shape(42, 3584, 9.2e9),
    "google/gemma-2-27b-it": Shape(46, 4608, 27.2e9),
    "Qwen/Qwen2.5-7B-Instruct": Shape(28, 3584, 7.6e9),
    "Qwen/Qwen2.5-72B-Instruct": Shape(80, 8192, 72.7e9),
    "Qwen/Qwen2.5-7B": Shape(28, 3584, 7.6e9),
    "allenai/OLMo-2-0425-1B-Instruct": Shape(16, 2048, 1.5e9),
    "allenai/OLMo-2-1124-7B-Instruct": Shape(32, 4096, 7.3e9),
    "allenai/OLMo-2-1124-13B-Instruct": Shape(40, 5120, 13.7e9),
    "allenai/OLMo-2-0325-32B-Instruct": Shape(64, 5120, 32.2e9),
    "HuggingFaceTB/SmolLM2-135M-Instruct": Shape(30, 576, 135e6),
    **{f"tiny/{family}": Shape(TINY_LAYERS, 32, 1e5) for family in TINY_FAMILIES},
}
#: Too large for DAS and the head experiments, in the paper's judgement.
INFERENCE_ONLY = (
    "meta-llama/Llama-3.1-70B-Instruct",
    "google/gemma-2-27b-it",
    "Qwen/Qwen2.5-72B-Instruct",
    "allenai/OLMo-2-0325-32B-Instruct",
)


def tiny_family(name: str) -> str | None:
    return name.removeprefix("tiny/") if name.startswith("tiny/") and name in CATALOGUE else None
