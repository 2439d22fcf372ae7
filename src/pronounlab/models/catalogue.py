"""What is known of common models without asking the hub, so that a study can be planned offline."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pronounlab.models.families import QUIRKS, family_of

TINY_FAMILIES = tuple(QUIRKS)
TINY_LAYERS = 4
NO_NEURONS = "a mixture of experts, in which a layer has no one set of neurons"


class Shape(NamedTuple):
    layers: int
    width: int
    neurons: int  # in a layer
    heads: int
    key_heads: int
    head_size: int
    vocabulary: int
    family: str  # the `model_type` in config.json
    tied: bool = False  # the output head is the embedding
    stored: int = 2  # bytes for each weight in its files
    experts: int = 0  # in a layer, each with so many `neurons`. A dense layer among them is planned as one of them.
    routed: int = 1  # of those, for a token

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> "Shape":
        """From config.json. A size that it leaves to its class's default is taken generously."""
        text = config.get("text_config", config)
        width, heads = text.get("hidden_size") or text["n_embd"], text.get("num_attention_heads", text.get("n_head", 1))
        return cls(
            int(text.get("num_hidden_layers") or text["n_layer"]),
            width,
            text.get("moe_intermediate_size") or text.get("intermediate_size") or text.get("n_inner") or 4 * width,
            heads,
            text.get("num_key_value_heads") or heads,
            text.get("head_dim") or width // heads,
            text.get("vocab_size", 2**18),
            config["model_type"],
            bool(text.get("tie_word_embeddings")),
            2 if "16" in str(config.get("dtype") or config.get("torch_dtype")) else 4,
            text.get("num_experts") or text.get("num_local_experts") or text.get("n_routed_experts") or 0,
            text.get("num_experts_per_tok") or 1,
        )

    @property
    def block_parameters(self) -> int:
        """Those of all blocks that a token passes."""
        attention, mlp = (
            2 * self.head_size * (self.heads + self.key_heads),
            (2 + family_of(self.family).gated) * self.neurons * self.routed,
        )
        return self.layers * self.width * (attention + mlp)

    @property
    def parameters(self) -> int:
        idle = 3 * self.layers * self.width * self.neurons * max(self.experts - self.routed, 0)
        return self.block_parameters + idle + (2 - self.tied) * self.width * self.vocabulary


def _tiny_shape(name: str) -> Shape:
    shape = Shape(TINY_LAYERS, 32, 96, 4, 2, 8, 1024, "gemma3_text" if name == "gemma3" else name, stored=4)
    return shape._replace(experts=4, routed=2) if "num_experts_per_tok" in QUIRKS[name] else shape


CATALOGUE = {
    "meta-llama/Llama-3.1-8B-Instruct": Shape(32, 4096, 14336, 32, 8, 128, 128256, "llama"),
    "meta-llama/Llama-3.1-70B-Instruct": Shape(80, 8192, 28672, 64, 8, 128, 128256, "llama"),
    "google/gemma-2-9b-it": Shape(42, 3584, 14336, 16, 8, 256, 256000, "gemma2", tied=True),
    "google/gemma-2-27b-it": Shape(46, 4608, 36864, 32, 16, 128, 256000, "gemma2", tied=True),
    "Qwen/Qwen2.5-7B-Instruct": Shape(28, 3584, 18944, 28, 4, 128, 152064, "qwen2"),
    "Qwen/Qwen2.5-72B-Instruct": Shape(80, 8192, 29568, 64, 8, 128, 152064, "qwen2"),
    "Qwen/Qwen2.5-7B": Shape(28, 3584, 18944, 28, 4, 128, 152064, "qwen2"),
    "allenai/OLMo-2-0425-1B-Instruct": Shape(16, 2048, 8192, 16, 16, 128, 100352, "olmo2"),
    "allenai/OLMo-2-1124-7B-Instruct": Shape(32, 4096, 11008, 32, 32, 128, 100352, "olmo2"),
    "allenai/OLMo-2-1124-13B-Instruct": Shape(40, 5120, 13824, 40, 40, 128, 100352, "olmo2"),
    "allenai/OLMo-2-0325-32B-Instruct": Shape(64, 5120, 27648, 40, 8, 128, 100352, "olmo2"),
    "HuggingFaceTB/SmolLM2-135M-Instruct": Shape(30, 576, 1536, 9, 3, 64, 49152, "llama", tied=True),
    **{f"tiny/{name}": _tiny_shape(name) for name in TINY_FAMILIES},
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


def read_tiny_texts(folder: Path) -> list[str]:
    """What the tiny models' tokenizer is trained on, from the built-in data."""
    return [
        (folder / name).read_text(encoding="utf-8")
        for name in ("templates/task.tsv", "templates/context.tsv", "corpus.csv")
    ]
