"""The workloads in transformers alone."""

from contextlib import ExitStack
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from transformers import StoppingCriteria

from bench.batches import PlainModel, by_length, encode
from bench.batches import load_plain as load
from bench.side import Prepared
from bench.workloads import DEVICE, REWRITE, STUDY, Inputs
from pronounlab.tasks.gender.labels import GENDERS
from pronounlab.tasks.pronouns.sets import PAPER

__all__ = ["load", "rewriting", "scoring", "statistics"]


def scoring(plain: PlainModel, inputs: Inputs) -> Prepared:
    rows = inputs.instances()

    @torch.inference_mode()
    def run() -> np.ndarray:
        scores = np.empty((len(rows), len(PAPER)))
        for chosen in by_length(rows.text):
            batch = encode(plain, rows.iloc[chosen], "text")
            logits = plain.network(**batch.inputs, logits_to_keep=1, use_cache=False).logits
            scores[chosen] = batch.scores(logits).cpu()
        return scores

    return Prepared(run)


def statistics(plain: PlainModel, inputs: Inputs) -> Prepared:
    """Run a bare forward pass, with no output head and no sums. The answer is the number of tokens."""
    sentences = inputs.training_sentences().sentence

    @torch.inference_mode()
    def run() -> int:
        tokens = 0
        for chosen in by_length(sentences):
            encoded = plain.tokenizer(list(sentences.iloc[chosen]), padding=True, return_tensors="pt").to(DEVICE)
            plain.network.base_model(**encoded, use_cache=False)
            tokens += int(encoded.attention_mask.sum())
        return tokens

    return Prepared(run)


class LineEnds(StoppingCriteria):
    """Stops a row at the first line break after its text."""

    def __init__(self, plain: PlainModel, prompt_length: int) -> None:
        self.tokenizer = plain.tokenizer
        self.prompt_length = prompt_length

    def replies(self, tokens: Tensor) -> list[str]:
        texts = self.tokenizer.batch_decode(tokens[:, self.prompt_length :], skip_special_tokens=True)
        return [text.lstrip() for text in texts]

    def __call__(self, tokens: Tensor, *_: object, **__: object) -> Tensor:
        return torch.tensor(["\n" in text for text in self.replies(tokens)], device=tokens.device)


def generate(plain: PlainModel, sentences: list[str], target: str) -> list[str]:
    """Rewrite all sentences in one batch, greedily, and return each reply's first line."""
    chats = [[{"role": "user", "content": REWRITE.ask(sentence, target).text}] for sentence in sentences]
    texts = plain.tokenizer.apply_chat_template(chats, tokenize=False, add_generation_prompt=True)
    prompts = [text + REWRITE.reply for text in texts]
    encoded = plain.tokenizer(prompts, padding=True, add_special_tokens=False, return_tensors="pt").to(DEVICE)
    line_ends = LineEnds(plain, encoded.input_ids.shape[1])
    limit = STUDY.neurons.rewriting.max_new_tokens
    tokens = plain.network.generate(**encoded, do_sample=False, max_new_tokens=limit, stopping_criteria=[line_ends])
    return [text.partition("\n")[0].strip() for text in line_ends.replies(tokens)]


def zero_neurons(neurons: Tensor, _: nn.Module, arguments: tuple[Tensor]) -> Tensor:
    return arguments[0].index_fill_(-1, neurons, 0)


def rewriting(plain: PlainModel, inputs: Inputs) -> Prepared:
    """Rewrite the sentences into each target, unmasked and with the other labels' neurons set to zero."""
    sentences = inputs.test_sentences()
    neurons = inputs.neurons()

    def run() -> list[str]:
        replies = []
        for target in GENDERS:
            replies += generate(plain, sentences, target)
            with ExitStack() as hooks:
                for layer, rows in neurons[neurons.gender != target].groupby("layer"):
                    masked = torch.tensor(rows.neuron.tolist(), device=DEVICE)
                    projection = plain.network.model.layers[layer].mlp.down_proj
                    hooks.enter_context(projection.register_forward_pre_hook(partial(zero_neurons, masked)))
                replies += generate(plain, sentences, target)
        return replies

    return Prepared(run)
