"""Taking the language model out of a model that also reads images or sound."""

from copy import deepcopy
from typing import Any

import torch
from transformers import MODEL_FOR_CAUSAL_LM_MAPPING, AutoModelForCausalLM

from pronounlab.errors import InputError

#: The name under which transformers keeps a multimodal model's decoder, and so a part of its weights' names.
DECODER = "language_model"


def is_multimodal(network: Any) -> bool:
    return network.config.get_text_config() is not network.config


def language_model_of(network: Any, name: str) -> Any:
    """Return a causal language model around the same modules, which must score text as the whole model does."""
    if not is_multimodal(network):
        return network
    refusal = InputError(
        f"{name} has the multimodal architecture {network.config.model_type!r}, whose language model cannot be run "
        "alone. Choose a model for text."
    )
    decoder = getattr(network.base_model, DECODER, None)
    if decoder is None or type(decoder.config) not in MODEL_FOR_CAUSAL_LM_MAPPING:
        raise refusal

    # An empty model of the right class takes over the decoder and the output head.
    with torch.device("meta"):
        text_model = AutoModelForCausalLM.from_config(deepcopy(decoder.config))
    if type(text_model.base_model) is not type(decoder):
        raise refusal
    setattr(text_model, text_model.base_model_prefix, decoder)
    text_model.set_output_embeddings(network.get_output_embeddings())
    text_model.config = decoder.config
    text_model.generation_config = network.generation_config

    if not torch.allclose(_probe(text_model), _probe(network), atol=1e-3):
        raise refusal
    return text_model


@torch.no_grad()
def _probe(network: Any) -> torch.Tensor:
    """Return the network's logits for a few arbitrary tokens."""
    tokens = torch.arange(5, 13, device=network.device)[None]
    logits: torch.Tensor = network.eval()(input_ids=tokens, use_cache=False).logits
    return logits.float().cpu()
