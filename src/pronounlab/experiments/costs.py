"""Counting a job's work before it runs, from its settings and its model's shape. All of it is approximate."""

import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pronounlab.models.catalogue import Shape
from pronounlab.settings import Precision
from pronounlab.tasks import sources
from pronounlab.tasks.gender.readers import read_corpus, read_lexicon
from pronounlab.tasks.pronouns.readers import read_prompt, read_templates

Kind = Literal["scoring", "das", "patching", "heads", "sums", "generation"]

CHARACTERS_PER_TOKEN = 4.3
# Tokens of a sentence of the templates, and those of a task sentence that follow its blank.
SENTENCE_TOKENS, AFTER_BLANK = 15, 5
RUFF_TASKS, PAIRS_PER_TASK = 180, 80  # task sentences, and the rows of a dataset that each gives
#: The sentences of the corpora that are downloaded, by their papers, and a guess at their tokens.
DOWNLOADED = {"inclusive-gender": (25_800, 20), "gc-gender": (4_176, 20), "winogender": (720, 17)}


class Run(NamedTuple):
    study: Any
    settings: Any  # a condition, or the neuron study's
    wildcards: Mapping[str, str]
    shape: Shape
    precision: Precision


class Work(NamedTuple):
    kind: Kind
    tokens: float  # that pass all blocks once. A backward pass counts as another.
    reads: float = 0  # rows of logits, likewise
    passes: float = 0  # through all blocks, that must wait for each other, such as steps of decoding
    factorisations: float = 0  # of a matrix of the model's width
    recorded: float = 0  # keys and values that it would like to keep, each of one token and layer
    again: float = 0  # the further tokens if it can keep none of them
    stored: float = 1e5  # bytes of results
    saved: float = 0  # bytes of training states, at most, which last until the job ends

    def operations(self, shape: Shape) -> float:
        return 2 * (self.tokens * shape.block_parameters + self.reads * shape.width * shape.vocabulary)


def row_tokens(condition: Any, distractors: int = 1) -> float:
    """Of a row from its introduction's pronoun on, which is about what it shares with no other row."""
    return SENTENCE_TOKENS * (1.4 + min(distractors, 1) + 0.6 * max(distractors - 1, 0)) + _after(condition.prompt)


def dataset_rows(condition: Any, wanted: int | None, share: float = 1) -> float:
    """`wanted` rows of a `share` of one dataset, or all of them."""
    there = share * PAIRS_PER_TASK * count_tasks(condition.templates)
    return min(wanted or there, there)


@cache
def count_tasks(templates: str) -> int:
    return (
        RUFF_TASKS if templates == "ruff" else len(read_templates(sources.locate(templates, sources.TEMPLATES)).tasks)
    )


def corpus_size(run: Run) -> tuple[float, float]:
    """Its sentences, and the tokens of each."""
    name, neurons = run.wildcards["corpus"], run.study.neurons
    path = next((entry.path for entry in neurons.corpora if entry.name == name), None)
    if path or name == sources.BUILTIN:
        return _measure(path or sources.CORPUS, neurons.lexicon)
    return DOWNLOADED.get(name, DOWNLOADED["gc-gender"])


@cache
def _measure(path: Path, lexicon: str) -> tuple[float, float]:
    sentences = read_corpus(path, read_lexicon(sources.locate(lexicon, sources.LEXICONS)).labels).sentence
    return len(sentences), sentences.str.len().mean() / CHARACTERS_PER_TOKEN + 1


@cache
def _after(name: str) -> float:
    """What a prompt adds after its passage, or takes off it."""
    prompt = read_prompt(sources.locate(name, sources.PROMPTS))
    rest = re.split(r"\{text\}|\{before\}", prompt.template + prompt.reply, maxsplit=1)[1]
    return len(rest) / 2.5 + 6 * prompt.chat - AFTER_BLANK * ("{text}" not in prompt.template)


def one_example(_: Run) -> Work:
    return Work("scoring", 20 * SENTENCE_TOKENS, 4)
