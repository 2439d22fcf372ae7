"""What is known of common models without asking the hub, so that a study can be planned offline."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pronounlab.models.families import QUIRKS, family_of, read_size

TINY_FAMILIES = tuple(QUIRKS)
NO_NEURONS = "a mixture of experts, in which a layer has no one set of neurons"
#: The vocabulary that is planned for if a config gives none.
GENEROUS_VOCABULARY = 2**18


class Shape(NamedTuple):
    """The sizes of a language model, from which its memory and its arithmetic are planned."""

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
    experts: int = 0  # in a layer, each with so many `neurons`
    routed: int = 1  # of those, for a token
    shared_neurons: int = 0  # beside a layer's experts, for every token
    dense_layers: int = 0  # that have one MLP, although the others have experts
    dense_neurons: int = 0  # in each of those

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> "Shape":
        """Read the shape from config.json. A size that it leaves to its class's default is taken generously."""
        text = config.get("text_config") or config
        width = int(read_size(text, "width"))
        heads = _largest(read_size(text, "heads") or 1)
        stored_dtype = str(config.get("dtype") or config.get("torch_dtype"))
        dense = cls(
            layers=int(read_size(text, "layers")),
            width=width,
            neurons=_largest(read_size(text, "neurons") or 4 * width),
            heads=heads,
            key_heads=_largest(text.get("num_key_value_heads") or heads),
            head_size=text.get("head_dim") or width // heads,
            vocabulary=text.get("vocab_size", GENEROUS_VOCABULARY),
            family=config["model_type"],
            tied=bool(text.get("tie_word_embeddings")),
            stored=2 if "16" in stored_dtype else 4,
        )
        return dense._with_experts(text) if read_size(text, "experts") else dense

    def _with_experts(self, config: Mapping[str, Any]) -> "Shape":
        """Return this dense shape with the experts that the config gives its layers."""
        neurons = _largest(config.get("moe_intermediate_size") or self.neurons)
        shared_experts = read_size(config, "shared_experts") or 0
        dense_layers = sum(_is_dense(config, layer) for layer in range(self.layers))
        return self._replace(
            neurons=neurons,
            experts=_largest(read_size(config, "experts")),
            routed=_largest(read_size(config, "routed") or 1),
            shared_neurons=read_size(config, "shared_neurons") or _largest(shared_experts) * neurons,
            dense_layers=dense_layers,
            dense_neurons=self.neurons if dense_layers else 0,
        )

    def under_adapter(self, config: Mapping[str, Any]) -> "Shape":
        """Return the shape under the adapter with this adapter_config.json, which may repeat ranges of layers."""
        ranges = config.get("layer_replication") or [(0, self.layers)]
        return self._replace(layers=sum(stop - start for start, stop in ranges))

    @property
    def token_neurons(self) -> int:
        """The most neurons that a token passes in one layer."""
        return max(self.routed * self.neurons + self.shared_neurons, self.dense_neurons)

    @property
    def block_parameters(self) -> int:
        """The parameters that a token passes in all blocks, which leaves out the experts that it is not sent to."""
        return self._count_blocks(self.routed)

    @property
    def parameters(self) -> int:
        """The number of all its weights, but for biases and norms."""
        embedding_matrices = 1 if self.tied else 2
        embeddings = embedding_matrices * self.width * self.vocabulary
        return self._count_blocks(max(self.experts, 1)) + embeddings

    def _count_blocks(self, experts: int) -> int:
        """Count the parameters of all blocks, with so many experts in each layer that has experts."""
        # Both counts are of vectors as wide as the residual stream.
        queries_and_outputs = 2 * self.heads * self.head_size
        keys_and_values = 2 * self.key_heads * self.head_size
        attention_vectors = self.layers * (queries_and_outputs + keys_and_values)

        other_layers = self.layers - self.dense_layers
        neurons = other_layers * (experts * self.neurons + self.shared_neurons)
        neurons += self.dense_layers * self.dense_neurons
        vectors_per_neuron = 3 if family_of(self.family).gated else 2  # up, down and perhaps a gate
        return self.width * (attention_vectors + vectors_per_neuron * neurons)


def _largest(size: int | Sequence[int]) -> int:
    """Return a size, or the largest if an architecture gives one for each layer."""
    return max(size) if isinstance(size, Sequence) else size


def _is_dense(config: Mapping[str, Any], layer: int) -> bool:
    """Say whether this layer of a mixture of experts has one plain MLP."""
    if config.get("mlp_layer_types"):
        return bool(config["mlp_layer_types"][layer] == "dense")
    if layer < (read_size(config, "first_dense_layers") or 0):
        return True
    if layer in (config.get("mlp_only_layers") or []):
        return True
    sparse_step = config.get("decoder_sparse_step") or 1  # from one layer with experts to the next
    return bool((layer + 1) % sparse_step != 0)


def _tiny_shape(name: str) -> Shape:
    shape = Shape(
        layers=4,
        width=32,
        neurons=96,
        heads=4,
        key_heads=2,
        head_size=8,
        vocabulary=1024,
        family="gemma3_text" if name == "gemma3" else name,
        stored=4,
    )
    return shape._with_experts(QUIRKS[name]) if read_size(QUIRKS[name], "experts") else shape


#: By hub id: the layers, width, neurons, heads, key heads, head size, vocabulary and family.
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
#: These are too large for DAS and the head experiments, in the paper's judgement.
INFERENCE_ONLY = (
    "meta-llama/Llama-3.1-70B-Instruct",
    "google/gemma-2-27b-it",
    "Qwen/Qwen2.5-72B-Instruct",
    "allenai/OLMo-2-0325-32B-Instruct",
)


def tiny_family(name: str) -> str | None:
    """Return the family of a built-in model `tiny/<family>`, or None for any other name."""
    if name.startswith("tiny/") and name in CATALOGUE:
        return name.removeprefix("tiny/")
    return None


def looks_like_a_path(name: str) -> bool:
    """Say whether a model's name is written as a path, in a way that no hub id is."""
    return name.startswith((".", "/", "~")) or name.count("/") > 1


def read_tiny_texts(folder: Path) -> list[str]:
    """Read the texts of the built-in data that the tiny models' tokenizer is trained on."""
    return [
        (folder / name).read_text(encoding="utf-8")
        for name in ("templates/task.tsv", "templates/context.tsv", "corpus.csv")
    ]
