"""The workloads in transformers alone."""

from contextlib import ExitStack
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from transformers import LogitsProcessor, StoppingCriteria

from bench.batches import PlainModel, by_length, encode
from bench.batches import load_plain as load
from bench.side import Prepared
from bench.workloads import DEVICE, MAIN, REWRITE, SEED, STUDY, Inputs
from pronounlab.engine.drawing import draw_tokens, stream_of
from pronounlab.engine.messages import Reply
from pronounlab.engine.tokens import BETWEEN_DOCUMENTS, CHAT_TURN
from pronounlab.experiments.audit.settings import CHAT
from pronounlab.experiments.audit.writing import is_settled, whole_words
from pronounlab.tasks.gender.labels import GENDERS
from pronounlab.tasks.pronouns.sets import PAPER

__all__ = ["load", "rewriting", "sampling", "scoring", "statistics"]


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
        for target in GENDERS:
            with ExitStack() as hooks:
                for layer, rows in neurons[neurons.gender != target].groupby("layer"):
                    masked = torch.tensor(rows.neuron.tolist(), device=DEVICE)
                    projection = plain.network.model.layers[layer].mlp.down_proj
                    hooks.enter_context(projection.register_forward_pre_hook(partial(zero_neurons, masked)))
                replies += generate(plain, sentences, target)
        return replies

    return Prepared(run)


class PronounSettles(LineEnds):
    """Also stops a row once no further word could change how the audit judges it."""

    def __call__(self, tokens: Tensor, *_: object, **__: object) -> Tensor:
        return torch.tensor(["\n" in text or is_settled(text) for text in self.replies(tokens)], device=tokens.device)


class SameDraws(LogitsProcessor):
    """Draws each row's token with our random numbers, and leaves greedy search no other choice."""

    def __init__(self, streams: list[np.random.Generator]) -> None:
        self.streams = streams

    def __call__(self, tokens: Tensor, logits: Tensor) -> Tensor:
        drawn = draw_tokens(logits, MAIN.audit.generation.temperature, self.streams)
        return logits.scatter_(1, torch.as_tensor(drawn, device=logits.device)[:, None], torch.inf)


def open_text(plain: PlainModel, test_set: str) -> str:
    """Return what stands before each prompt: the user's turn in a chat, and else the token that starts a text."""
    tokenizer = plain.tokenizer
    if test_set == CHAT:
        chat = [{"role": "user", "content": MAIN.audit.generation.instruction}]
        return str(tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True))
    return BETWEEN_DOCUMENTS if tokenizer.bos_token in (None, CHAT_TURN) else str(tokenizer.bos_token)


def sample(plain: PlainModel, texts: list[str]) -> list[str]:
    """Continue all texts in one batch. As under `num_return_sequences`, a text has a row for each sample."""
    settings = MAIN.audit.generation
    streams = []
    for prompt in plain.tokenizer(texts, add_special_tokens=False).input_ids:
        streams += [stream_of(SEED, tuple(prompt), number) for number in range(settings.samples)]

    rows = np.repeat(texts, settings.samples).tolist()
    encoded = plain.tokenizer(rows, padding=True, add_special_tokens=False, return_tensors="pt").to(DEVICE)
    stop = PronounSettles(plain, encoded.input_ids.shape[1])
    tokens = plain.network.generate(
        **encoded,
        do_sample=False,
        max_new_tokens=settings.max_new_tokens,
        logits_processor=[SameDraws(streams)],
        stopping_criteria=[stop],
    )
    has_ended = stop(tokens) | (tokens[:, -1] == plain.tokenizer.eos_token_id)
    lines = [text.partition("\n")[0].strip() for text in stop.replies(tokens)]
    return [whole_words(Reply(line, cut_off=not ended)) for line, ended in zip(lines, has_ended, strict=True)]


def sampling(plain: PlainModel, inputs: Inputs) -> Prepared:
    """Sample the audit's continuations, in one batch for the plain texts and one for the chats."""
    prompts = inputs.audit_prompts()

    def run() -> list[str]:
        continuations = []
        for test_set, rows in prompts.groupby("test_set", sort=False):
            opening = open_text(plain, test_set)
            continuations += sample(plain, [opening + prompt for prompt in rows.prompt])
        return continuations

    return Prepared(run)
