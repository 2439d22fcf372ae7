"""What both sides of each workload are given."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import pandas as pd
import torch
import yaml
from transformers import AutoConfig

from pronounlab.experiments.audit.writing import also_in_chat, choose_prompts
from pronounlab.experiments.behaviour.sample import behaviour_sample
from pronounlab.experiments.heads.sample import head_sample
from pronounlab.experiments.rewriting.generation import sample_tests
from pronounlab.locations import PROJECT
from pronounlab.methods.sampling import generator, stratified
from pronounlab.methods.settings import Schedule, default_training, read_defaults
from pronounlab.models.naming import find_model
from pronounlab.settings import Precision
from pronounlab.study.config import merge, read_study
from pronounlab.tasks import sources
from pronounlab.tasks.audit.design import build_questions
from pronounlab.tasks.gender.corpora import split_corpus
from pronounlab.tasks.gender.labels import GENDERS
from pronounlab.tasks.gender.readers import read_corpus, read_rewrite_prompt
from pronounlab.tasks.pairs.readers import read_pairs
from pronounlab.tasks.pairs.table import PairTable
from pronounlab.tasks.pronouns.designs import design_pairs
from pronounlab.tasks.pronouns.instances import split_occupations
from pronounlab.tasks.pronouns.mechanisms import Protocol
from pronounlab.tasks.pronouns.pairs import draw_pairs, to_stored
from pronounlab.tasks.pronouns.readers import read_prompt, read_templates
from pronounlab.tasks.pronouns.sets import PAPER

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
PRECISION: Precision = "bfloat16" if DEVICE == "cuda" else "float32"
#: The most nats by which the answers of two sides may differ.
TOLERANCE = {"float32": 1e-3, "bfloat16": 0.25}[PRECISION]
SEED = 0

DEFAULTS = read_defaults()
STUDY = read_study(DEFAULTS)
MAIN = STUDY.conditions["main"]
FAST_CHANGES = yaml.safe_load((PROJECT / "workflow/studies/fast.yaml").read_bytes())
FAST = read_study(merge(DEFAULTS, FAST_CHANGES)).conditions["main"]

TEMPLATES = read_templates(sources.TEMPLATES["builtin"])
OCCUPATION_SPLITS = split_occupations(TEMPLATES.occupations, validation=0.2, test=0.2, seed=SEED)
CHOICE = read_prompt(sources.PROMPTS["choice"])
CLOZE = read_prompt(sources.PROMPTS["cloze"])
REWRITE = read_rewrite_prompt(sources.REWRITE_PROMPTS["chat"])

EPOCHS = 3  # of the workload `das`
EXAMPLES_PER_STEP = 64  # likewise, if it has so many rows
#: The shortest schedule of Boundless DAS that converges in `subspace`, by `python -m bench.rotation shortest`.
SHORTEST = default_training(epochs=3, examples_per_step=4)
MASKED_NEURONS = 10  # for each label, in every layer

#: Each workload's rows at scale 1. They are drawn from the whole data, so they share as little as rows can.
ROWS = {
    "cpu": {
        "das": 16,
        "heads": 12,
        "paths": 16,
        "patching": 6,
        "scoring": 96,
        "statistics": 480,
        "rewriting": 12,
        "sampling": 16,
        "subspace": 192,
        "token_map": 6,
        "attribution": 48,
    },
    "cuda": {
        "das": 128,
        "heads": 50,
        "paths": 64,
        "patching": 100,
        "scoring": 1620,
        "statistics": 1584,
        "rewriting": 64,
        "sampling": 300,
        "subspace": 192,
        "token_map": 50,
        "attribution": 120,
    },
}[DEVICE]


@dataclass(frozen=True)
class Inputs:
    """A model, and each workload's rows."""

    folder: Path  # of the model
    scale: float  # times the usual number of rows

    def rows(self, workload: str) -> int:
        return max(1, round(ROWS[workload] * self.scale))

    @cached_property
    def layers(self) -> int:
        return int(AutoConfig.from_pretrained(self.folder).num_hidden_layers)

    @property
    def das_layers(self) -> list[int]:
        """The layers in the middle of each third of the model."""
        return [self.layers * sixths // 6 for sixths in (1, 3, 5)]

    @property
    def receiver(self) -> tuple[int, int]:
        """The layer and the head whose query the `paths` lead to. It is as deep as GPT-2's name movers."""
        return self.layers * 3 // 4, 0

    @property
    def even_layers(self) -> range:
        return range(0, self.layers, 2)

    @property
    def das_schedule(self) -> Schedule:
        return default_training(epochs=EPOCHS, examples_per_step=min(EXAMPLES_PER_STEP, self.rows("das")))

    @cached_property
    def stored_pairs(self) -> pd.DataFrame:
        """All pairs of the paper's Table 1, from which others are drawn."""
        return _store_design("table1")

    def pairs(self, workload: str) -> pd.DataFrame:
        """Draw training pairs of the mechanism G."""
        return draw_pairs(TEMPLATES, self.stored_pairs, ["train"], self.rows(workload), SEED, ["G"])

    def search_pairs(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Draw G's pairs under `interchange`: those to train on, and two thirds as many to validate on."""
        draw = partial(draw_pairs, TEMPLATES, _store_design("interchange"), seed=SEED, mechanisms=["G"])
        rows = self.rows("subspace")
        return draw(["train"], rows), draw(["validation"], max(1, rows * 2 // 3))

    def task_pairs(self, workload: str) -> PairTable:
        return read_pairs(sources.TASKS["indirect-objects"]).sample(self.rows(workload))

    def head_instances(self) -> pd.DataFrame:
        return draw_head_instances(self.rows("heads")).query("split == 'identify'")

    def instances(self) -> pd.DataFrame:
        """Draw the rows of `scoring`, half of them with a distractor."""
        return behaviour_sample(TEMPLATES, [0, 1], max(1, self.rows("scoring") // 2), "stratified", SEED)

    @cached_property
    def corpus(self) -> pd.DataFrame:
        return split_corpus(read_corpus(sources.CORPUS), validation=0.1, test=0.1, seed=SEED, name="builtin")

    def training_sentences(self) -> pd.DataFrame:
        training = self.corpus[self.corpus.split == "train"]
        return stratified(training, ["gender"], self.rows("statistics"), generator(SEED, "bench"))

    def test_sentences(self) -> list[str]:
        return list(sample_tests(self.corpus, self.rows("rewriting"), SEED).sentence)

    def audit_prompts(self) -> pd.DataFrame:
        """Draw the rows of `sampling`. As in the audit, each is continued both as plain text and in a chat."""
        questions = build_questions(MAIN.audit.people, SEED)
        return also_in_chat(choose_prompts(questions, self.rows("sampling"), SEED))

    def neurons(self) -> pd.DataFrame:
        """List some neurons to mask. Which ones they are changes no time, so they are simply spread out."""
        neurons = []
        for layer in range(self.layers):
            for number, gender in enumerate(MASKED_NEURONS * list(GENDERS)):
                neurons.append({"gender": gender, "layer": layer, "neuron": 7 * number + layer})
        return pd.DataFrame(neurons)


def draw_head_instances(rows: int) -> pd.DataFrame:
    return head_sample(
        TEMPLATES, OCCUPATION_SPLITS, distractors=1, rows=rows, test_rows=1, selection="stratified", seed=SEED
    )


def _store_design(protocol: Protocol) -> pd.DataFrame:
    """Design a protocol's pairs. The occupations take the pronouns as their stereotypes in turn."""
    stereotypes = {name: PAPER[index % len(PAPER)] for index, name in enumerate(TEMPLATES.occupations)}
    return to_stored(TEMPLATES, design_pairs(TEMPLATES, stereotypes, protocol, MAIN.split, SEED))


@contextmanager
def model_folder(name: str) -> Iterator[Path]:
    """Give the folder of a model's files. That of a tiny model lasts only as long as the context."""
    with find_model(name) as located:
        yield located.folder
