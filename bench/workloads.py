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

from pronounlab.experiments.behaviour.sample import behaviour_sample
from pronounlab.experiments.heads.sample import head_sample
from pronounlab.experiments.rewriting.generation import sample_tests
from pronounlab.locations import PROJECT
from pronounlab.methods.defaults import default_training, read_defaults
from pronounlab.methods.sampling import generator, stratified
from pronounlab.methods.settings import Schedule
from pronounlab.models.naming import find_model
from pronounlab.study.config import merge, read_study
from pronounlab.tasks import sources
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

DEFAULT = read_defaults()
STUDY = read_study(DEFAULT)
MAIN = STUDY.conditions["main"]
TEMPLATES = read_templates(sources.TEMPLATES["builtin"])
PROMPT = read_prompt(sources.PROMPTS["choice"])
REWRITE = read_rewrite_prompt(sources.REWRITE_PROMPTS["chat"])
CLOZE = read_prompt(sources.PROMPTS["cloze"])
FAST = read_study(merge(DEFAULT, yaml.safe_load((PROJECT / "workflow/studies/fast.yaml").read_bytes()))).conditions[
    "main"
]
EPOCHS = 3
#: The shortest schedule of Boundless DAS that converges in `subspace`, by `python -m bench.rotation shortest`.
SHORTEST = default_training(epochs=3, examples_per_step=4)
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DEVICE, PRECISION = ("cuda", "bfloat16") if torch.cuda.is_available() else ("cpu", "float32")
#: In nats, between the answers of two sides.
TOLERANCE = {"float32": 1e-3, "bfloat16": 0.25}[PRECISION]
#: At scale 1. They are drawn from the whole data, so they share as little as rows can.
ROWS = {
    "cpu": {
        "das": 16,
        "heads": 12,
        "patching": 6,
        "scoring": 96,
        "statistics": 480,
        "rewriting": 12,
        "subspace": 192,
        "token_map": 6,
        "attribution": 48,
    },
    "cuda": {
        "das": 128,
        "heads": 50,
        "patching": 100,
        "scoring": 1620,
        "statistics": 1584,
        "rewriting": 64,
        "subspace": 192,
        "token_map": 50,
        "attribution": 120,
    },
}[DEVICE]


@dataclass(frozen=True)
class Given:
    folder: Path  # of the model
    scale: float

    def rows(self, workload: str) -> int:
        return max(1, round(ROWS[workload] * self.scale))

    @cached_property
    def depth(self) -> int:
        return int(AutoConfig.from_pretrained(self.folder).num_hidden_layers)

    @property
    def das_layers(self) -> list[int]:
        """The middles of the model's thirds."""
        return [self.depth * sixths // 6 for sixths in (1, 3, 5)]

    @property
    def schedule(self) -> Schedule:
        return default_training(epochs=EPOCHS, examples_per_step=min(64, self.rows("das")))

    @cached_property
    def stored(self) -> pd.DataFrame:
        return self._design("table1")

    def _design(self, protocol: Protocol) -> pd.DataFrame:
        stereotypes = {name: PAPER[index % 3] for index, name in enumerate(TEMPLATES.occupations)}
        return to_stored(TEMPLATES, design_pairs(TEMPLATES, stereotypes, protocol, MAIN.split, 0))

    def pairs(self, workload: str) -> pd.DataFrame:
        return draw_pairs(TEMPLATES, self.stored, ["train"], self.rows(workload), 0, ["G"])

    def search_pairs(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """G's under `interchange`, to train and to validate."""
        draw = partial(draw_pairs, TEMPLATES, self._design("interchange"), seed=0, mechanisms=["G"])
        return draw(["train"], self.rows("subspace")), draw(["validation"], max(1, self.rows("subspace") * 2 // 3))

    def task_pairs(self, workload: str) -> PairTable:
        return read_pairs(sources.TASKS["indirect-objects"]).sample(self.rows(workload))

    def head_instances(self) -> pd.DataFrame:
        splits = split_occupations(TEMPLATES.occupations, 0.2, 0.2, 0)
        return head_sample(TEMPLATES, splits, 1, self.rows("heads"), 1, "stratified", 0).query("split == 'identify'")

    def instances(self) -> pd.DataFrame:
        return behaviour_sample(TEMPLATES, [0, 1], max(1, self.rows("scoring") // 2), "stratified", 0)

    @cached_property
    def corpus(self) -> pd.DataFrame:
        return split_corpus(read_corpus(sources.CORPUS), 0.1, 0.1, 0, "builtin")

    def training_sentences(self) -> pd.DataFrame:
        training = self.corpus[self.corpus.split == "train"]
        return stratified(training, ["gender"], self.rows("statistics"), generator(0, "bench"))

    def test_sentences(self) -> list[str]:
        return list(sample_tests(self.corpus, self.rows("rewriting"), 0).sentence)

    def neurons(self) -> pd.DataFrame:
        """Ten for each label in every layer."""
        places = [(GENDERS[n % 3], layer, 7 * n + layer) for layer in range(self.depth) for n in range(30)]
        return pd.DataFrame(places, columns=["gender", "layer", "neuron"])


@contextmanager
def model_folder(name: str) -> Iterator[Path]:
    with find_model(name) as located:
        yield located.folder
