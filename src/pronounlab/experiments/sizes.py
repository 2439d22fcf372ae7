"""How many rows a job has, and how many tokens a row, as far as that is known before any job has run.

Planning has no tokenizer, so lengths are kept in characters, and `in_tokens` converts them.
"""

import re
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from pronounlab.experiments.costs import Run
from pronounlab.tasks import sources
from pronounlab.tasks.audit.design import GENERATED_CASES
from pronounlab.tasks.audit.reader import read_questions
from pronounlab.tasks.gender.readers import read_corpus, read_lexicon
from pronounlab.tasks.pairs.readers import read_pairs
from pronounlab.tasks.pronouns.authors import locate_prompt
from pronounlab.tasks.pronouns.forms import ALL_CASES
from pronounlab.tasks.pronouns.instances import BLANK
from pronounlab.tasks.pronouns.readers import read_prompt, read_templates

CHARACTERS_PER_TOKEN = 4.3
RUFF_TASKS = 180  # task sentences
PAIRS_PER_TASK = 80  # the rows of a dataset that each task sentence gives

# Characters of the parts of a passage.
SENTENCE = 65
SHARED_START = 140  # of a prompt, up to the introduction's pronoun
INTRODUCTION = 26  # from its pronoun on
FURTHER_DISTRACTOR = 39
AFTER_BLANK = 21  # of the task sentence
CHAT_TEMPLATE = 26  # between a message and its reply
MARKUP_WEIGHT = 1.7  # headings and lists take so many times the tokens of prose

# Characters that one of the audit's built-in questions, with all its options, or prompts shares with no other.
AUDIT_QUESTION = 81
AUDIT_PROMPT = 65

#: The sentences of the corpora that are downloaded, by their papers, and a guess at the characters of each.
DOWNLOADED = {"inclusive-gender": (25_800, 82), "gc-gender": (4_176, 82), "winogender": (720, 69)}


class Texts(NamedTuple):
    rows: float
    tokens: float  # of each, on average


class AuditSize(NamedTuple):
    questions: Texts  # whose tokens include those of all options
    prompts: Texts


def in_tokens(characters: float) -> float:
    return characters / CHARACTERS_PER_TOKEN


def row_tokens(condition: Any, distractors: int = 1) -> float:
    """Count a row's tokens from its introduction's pronoun on, which it shares with hardly any other row."""
    context = INTRODUCTION
    if distractors:
        context += SENTENCE + FURTHER_DISTRACTOR * (distractors - 1)
    return in_tokens(context) + question_tokens(condition)


def question_tokens(condition: Any) -> float:
    """Count the tokens of the task sentence, and of all that the prompt puts after it."""
    return in_tokens(SENTENCE + _characters_after_passage(condition.prompt))


def dataset_rows(condition: Any, wanted: int | None, datasets: float) -> float:
    """Return `wanted`, or else all the rows that so many datasets have. A split is a fraction of a dataset."""
    available = datasets * PAIRS_PER_TASK * count_tasks(condition.templates)
    return at_most(wanted, available)


def at_most(wanted: float | None, available: float) -> float:
    """Return the rows that a setting gives, for which None means all."""
    return available if wanted is None else min(wanted, available)


@cache
def count_tasks(templates: str) -> int:
    if templates == "ruff":  # which may not have been downloaded yet
        return RUFF_TASKS
    return len(read_templates(sources.locate(templates, sources.TEMPLATES)).tasks)


def corpus_size(run: Run) -> Texts:
    """Measure the job's corpus. One that is still to be written is taken to be like `gc-gender`."""
    name = run.wildcards["corpus"]
    neurons = run.study.neurons
    paths = {entry.name: entry.path for entry in neurons.corpora}
    if paths.get(name):
        rows, characters = _measure_corpus(paths[name], neurons.lexicon)
    elif name == sources.BUILTIN:
        rows, characters = _measure_corpus(sources.CORPUS, neurons.lexicon)
    else:
        rows, characters = DOWNLOADED.get(name, DOWNLOADED["gc-gender"])
    return Texts(rows, in_tokens(characters) + 1)


def task_size(run: Run) -> Texts:
    """Measure the bases of the job's table of pairs."""
    rows, characters, _ = _measure_pairs(_task_file(run))
    return Texts(rows, in_tokens(characters) + 1)


def task_donors(run: Run) -> int:
    """Count the prompts that are patched into each base: its source, and any control."""
    _, _, donors = _measure_pairs(_task_file(run))
    return donors


def _task_file(run: Run) -> Path:
    files: dict[str, Path] = {task.name: task.file for task in run.settings.tasks}
    return files[run.wildcards["task"]]


def audit_size(run: Run) -> AuditSize:
    """Measure the job's test set."""
    audit = run.settings.audit
    name = run.wildcards["test_set"]
    if name == sources.BUILTIN:
        questions = Texts(audit.people * len(ALL_CASES), in_tokens(AUDIT_QUESTION))
        return AuditSize(questions, prompts=Texts(audit.people * len(GENERATED_CASES), in_tokens(AUDIT_PROMPT)))

    rows, prompts, before, after = _measure_sentences(audit.files[name], tuple(audit.pronouns))
    questions = Texts(rows, in_tokens(before + len(audit.pronouns) * after))
    return AuditSize(questions, prompts=Texts(prompts, in_tokens(before)))


@cache
def _measure_sentences(path: Path, sets: tuple[str, ...]) -> tuple[int, int, float, float]:
    """Count a file's questions and prompts, and the mean characters before a blank and from there on."""
    questions = read_questions(path, sets)
    before = questions.sentence.str.partition(BLANK)[0].str.len().mean()
    prompts = questions.prompt[questions.prompt != ""]
    return len(questions), len(prompts), before, questions.sentence.str.len().mean() - before


@cache
def _measure_corpus(path: Path, lexicon: str) -> tuple[int, float]:
    labels = read_lexicon(sources.locate(lexicon, sources.LEXICONS)).labels
    sentences = read_corpus(path, labels).sentence
    return len(sentences), sentences.str.len().mean()


@cache
def _measure_pairs(path: Path) -> tuple[int, float, int]:
    pairs = read_pairs(path)
    return len(pairs), pairs.frame.base.str.len().mean(), len(pairs.sides) - 1


@cache
def _characters_after_passage(prompt_name: str) -> float:
    """Count what a prompt adds after its passage. That is negative if it ends at the blank."""
    prompt = read_prompt(locate_prompt(prompt_name))
    _, ending = re.split(r"\{text\}|\{before\}", prompt.template + prompt.reply, maxsplit=1)
    characters = MARKUP_WEIGHT * len(ending)
    if prompt.chat:
        characters += CHAT_TEMPLATE
    if "{text}" not in prompt.template:
        characters -= AFTER_BLANK
    return characters
