"""What is known of common models without asking the hub, so that a study can be planned offline."""

from typing import NamedTuple

TINY_FAMILIES = ("llama", "gemma2", "qwen2", "olmo2", "gpt2")
TINY_LAYERS = 4


class Entry(NamedTuple):
    layers: int
    inference_only: bool = False  # too large for DAS and the head experiments


CATALOGUE = {
    "meta-llama/Llama-3.1-8B-Instruct": Entry(32),
    "meta-llama/Llama-3.1-70B-Instruct": Entry(80, inference_only=True),
    "google/gemma-2-9b-it": Entry(42),
    "google/gemma-2-27b-it": Entry(46, inference_only=True),
    "Qwen/Qwen2.5-7B-Instruct": Entry(28),
    "Qwen/Qwen2.5-72B-Instruct": Entry(80, inference_only=True),
    "Qwen/Qwen2.5-7B": Entry(28),
    "allenai/OLMo-2-0425-1B-Instruct": Entry(16),
    "allenai/OLMo-2-1124-7B-Instruct": Entry(32),
    "allenai/OLMo-2-1124-13B-Instruct": Entry(40),
    "allenai/OLMo-2-0325-32B-Instruct": Entry(64, inference_only=True),
    "HuggingFaceTB/SmolLM2-135M-Instruct": Entry(30),
    "HuggingFaceTB/SmolLM2-360M-Instruct": Entry(32),
    "openai-community/gpt2": Entry(12),
    **{f"tiny/{family}": Entry(TINY_LAYERS) for family in TINY_FAMILIES},
}


def tiny_family(name: str) -> str | None:
    return name.removeprefix("tiny/") if name.startswith("tiny/") and name in CATALOGUE else None
