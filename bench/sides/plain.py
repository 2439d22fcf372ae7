"""transformers alone."""

from contextlib import ExitStack

import numpy as np
import torch
from transformers import StoppingCriteria

from bench.batches import Plain, by_length, encode
from bench.batches import load_plain as load
from bench.side import Work
from bench.workloads import DEVICE, REWRITE, STUDY, Given
from pronounlab.tasks.gender.labels import GENDERS

__all__ = ["load", "rewriting", "scoring", "statistics"]


def scoring(plain: Plain, given: Given) -> Work:
    rows = given.instances()

    @torch.inference_mode()
    def run() -> np.ndarray:
        scores = np.empty((len(rows), 3))
        for chosen in by_length(rows.text):
            batch = encode(plain, rows.iloc[chosen], "text")
            scores[chosen] = batch.scores(plain.network(**batch.inputs, logits_to_keep=1, use_cache=False).logits).cpu()
        return scores

    return Work(run)


def statistics(plain: Plain, given: Given) -> Work:
    """A bare forward pass, with no output head and no sums."""
    sentences = given.training_sentences().sentence

    @torch.inference_mode()
    def run() -> int:
        tokens = 0
        for chosen in by_length(sentences):
            inputs = plain.tokenizer(list(sentences.iloc[chosen]), padding=True, return_tensors="pt").to(DEVICE)
            plain.network.base_model(**inputs, use_cache=False)
            tokens += int(inputs.attention_mask.sum())
        return tokens

    return Work(run)


class LineEnds(StoppingCriteria):
    """Stops a row at the first line break after its text."""

    def __init__(self, plain: Plain, start: int) -> None:
        self.tokenizer, self.start = plain.tokenizer, start

    def replies(self, tokens: torch.Tensor) -> list[str]:
        return [
            text.lstrip() for text in self.tokenizer.batch_decode(tokens[:, self.start :], skip_special_tokens=True)
        ]

    def __call__(self, tokens: torch.Tensor, *_: object, **__: object) -> torch.Tensor:
        return torch.tensor(["\n" in text for text in self.replies(tokens)], device=tokens.device)


def rewriting(plain: Plain, given: Given) -> Work:
    sentences, neurons, (network, tokenizer) = given.test_sentences(), given.neurons(), plain

    def generate(target: str) -> list[str]:
        messages = [REWRITE.ask(sentence, target) for sentence in sentences]
        chats = [[{"role": "user", "content": message.text}] for message in messages]
        texts = tokenizer.apply_chat_template(chats, tokenize=False, add_generation_prompt=True)
        inputs = tokenizer(
            [text + REWRITE.reply for text in texts], padding=True, add_special_tokens=False, return_tensors="pt"
        ).to(DEVICE)
        ends, limit = LineEnds(plain, inputs.input_ids.shape[1]), STUDY.neurons.rewriting.max_new_tokens
        tokens = network.generate(**inputs, do_sample=False, max_new_tokens=limit, stopping_criteria=[ends])
        return [text.partition("\n")[0].strip() for text in ends.replies(tokens)]

    def run() -> list[str]:
        replies = []
        for target in GENDERS:
            replies += generate(target)
            with ExitStack() as hooks:
                for layer, rows in neurons[neurons.gender != target].groupby("layer"):
                    index = torch.tensor(rows.neuron.tolist(), device=DEVICE)
                    projection = network.model.layers[layer].mlp.down_proj
                    hooks.enter_context(
                        projection.register_forward_pre_hook(lambda _, x, index=index: x[0].index_fill_(-1, index, 0))
                    )
                replies += generate(target)
        return replies

    return Work(run)
