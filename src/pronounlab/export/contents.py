"""Decide what an export does with each output of a finished job, by what the file is and what it was made from.

Nothing is searched for sentences. A job that has read text which may not be published is marked, and so is every job
after it. Of a marked job's outputs, only those are kept that are known to hold no text.
"""

from collections.abc import Collection, Iterable
from enum import Enum, IntEnum, auto
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from pronounlab.files.artifacts import read_metadata
from pronounlab.files.records import Source, Step
from pronounlab.locations import DATA
from pronounlab.study.plan import Plan
from pronounlab.tasks.sources import REWRITE_PROMPTS


class Text(IntEnum):
    """Whose text a job may have seen, from the freest to the most guarded."""

    BUILT_IN = auto()
    DOWNLOADED = auto()  # a public corpus
    USERS = auto()
    LOCKED = auto()  # templates and prompts, which may be RUFF or the authors' wording under any name


class Treatment(Enum):
    """What happens to a file. The values of those that leave it out are the reasons that the user reads."""

    KEEP = "kept"
    CODE = "kept with codes for its text"
    SENTENCES = "holds sentences or a prompt"
    DOWNLOAD = "is a download"
    LARGE = "is a large tensor"


class Choices(NamedTuple):
    """What the user has asked for."""

    users_text: bool  # whether sentences from the user's corpora and audit files may be published
    max_tensor_bytes: float


#: The readers whose text no export holds.
LOCKED_READERS = ("read_templates", "read_prompt")
#: The readers of files that hold words or an instruction, and no sentences that a result could quote.
WORD_READERS = ("read_lexicon", "read_stereotypes_for", "read_rewrite_prompt", "read_writer_prompt")

#: The columns of a job's rows that hold a pronoun, an occupation, or the name of a group.
LABEL_COLUMNS = frozenset(
    [
        *("case", "g", "r", "s", "p", "q", "t", "other_p", "label", "prediction", "unintervened", "written"),
        *("base_value", "source_value", "pronoun", "pronouns", "sets", "first", "second", "latest", "far", "near"),
        *("occupation", "source_occupation", "other_occupation", "gender", "keep", "target", "source"),
        *("mechanism", "dataset", "variable", "role", "split", "rotation", "trained_on", "position", "direction"),
        *("edit", "test_set", "measure", "method", "search", "stopped", "subspace_method", "kind", "flag"),
        *("instruction", "threshold", "route", "hypothesis", "component", "step", "schedule", "outcome", "group"),
    ]
)
#: An audit's columns with this prefix name the groups of its table.
GROUP_PREFIX = "by_"
#: The final tables that quote sentences from outside the package.
QUOTING_TABLES = ("case_study",)
#: The jobs with a model whose rows serve the later jobs as well with codes in place of their text.
CODED_RULES = ("audit_scores", "audit_writing", "try_repair")
#: The files that hold numbers or settings, whatever their job has read.
TEXTLESS_SUFFIXES = (".safetensors", ".json")


class Contents:
    """Gives each output its treatment. It must see every job after those that make its inputs."""

    def __init__(self, plan: Plan, choices: Choices) -> None:
        self.choices = choices
        self.downloads = Path(plan.results, "data", "downloads")
        self.quoting_parts = _parts_of(plan, QUOTING_TABLES)
        #: The rows of the final tables, and the worked examples, whose sentences are built in.
        self.published_parts = _parts_of(plan, plan.tables.files)
        self.published_parts |= {Path(example.path) for example in plan.tables.examples.values()}
        self._text_of: dict[Path, Text] = {}

    def mark(self, step: Step) -> None:
        """Note the most guarded text that the job's outputs can come from."""
        texts = [self._text_of.get(path, Text.BUILT_IN) for path in step.input_files()]
        texts += [self._text_in(source, step.root) for source in step.sources.values()]
        self._text_of |= dict.fromkeys(step.output_files(), max(texts, default=Text.BUILT_IN))

    def treat(self, step: Step, path: Path) -> Treatment:
        """Say what happens to one of the outputs of a job that has been marked."""
        if path.is_relative_to(self.downloads) and path.suffix != ".json":  # a corpus's pin is JSON
            return Treatment.DOWNLOAD
        if path.suffix == ".safetensors" and path.stat().st_size > self.choices.max_tensor_bytes:
            return Treatment.LARGE

        text = self._text_of[path]
        is_withheld = text == Text.LOCKED or (text == Text.USERS and not self.choices.users_text)
        has_prompt = path.suffix == ".parquet" and "prompt" in read_metadata(path)
        if has_prompt and (is_withheld or not _rewrites_under_built_in_prompt(step)):
            return Treatment.SENTENCES
        is_copy_of_corpus = text == Text.DOWNLOADED and step.rule == "corpus"
        if is_copy_of_corpus:
            return Treatment.SENTENCES
        if not is_withheld or is_publishing(step) or path.suffix in TEXTLESS_SUFFIXES:
            return Treatment.KEEP
        if path in self.quoting_parts:
            return Treatment.CODE
        if path in self.published_parts:
            return Treatment.KEEP
        if path.suffix != ".parquet":
            return Treatment.SENTENCES
        if not find_text_columns(pq.read_schema(path)):
            return Treatment.KEEP
        return Treatment.CODE if step.rule in CODED_RULES else Treatment.SENTENCES

    def _text_in(self, source: Source, study: Path) -> Text:
        path = Path(source.path)
        reader = source.reader.partition(":")[2]
        if path.is_relative_to(DATA) or reader in WORD_READERS:
            return Text.BUILT_IN
        if reader in LOCKED_READERS:
            return Text.LOCKED
        if path.is_relative_to(self.downloads):
            return Text.DOWNLOADED
        # A corpus that the study has built is also among the job's inputs, and has the mark of its own job.
        return Text.BUILT_IN if path.is_relative_to(study) else Text.USERS


def is_publishing(step: Step) -> bool:
    """Say whether the job joins final tables. It shows nothing but their parts, which have their own treatment."""
    return step.function == "report.publishing:run"


def _rewrites_under_built_in_prompt(step: Step) -> bool:
    prompt = step.sources.get("prompt")
    return prompt is not None and Path(prompt.path) in REWRITE_PROMPTS.values()


def find_text_columns(schema: pa.Schema) -> list[str]:
    """List the columns that are not known to hold a number or a label. A list, as of token ids, is neither."""
    return [column.name for column in schema if not _is_number(column.type) and not _is_label(column)]


def _is_number(kind: pa.DataType) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_null)
    return any(test(kind) for test in tests)


def _is_label(column: pa.Field) -> bool:
    has_label_name = column.name in LABEL_COLUMNS or column.name.startswith(GROUP_PREFIX)
    return has_label_name and not pa.types.is_nested(column.type)


def code_texts(texts: Iterable[object]) -> list[str | None]:
    """Replace each text by a code, such as `withheld 07`. Empty cells stay.

    Equal texts get equal codes, and the codes sort as the texts do. So a bootstrap over them draws the same rows.
    """
    cells = [None if text is None else str(text) for text in texts]
    distinct = sorted({cell for cell in cells if cell})
    digits = len(str(len(distinct)))
    codes = {cell: f"withheld {rank:0{digits}d}" for rank, cell in enumerate(distinct, start=1)}
    return [codes[cell] if cell else cell for cell in cells]


def _parts_of(plan: Plan, tables: Collection[str]) -> set[Path]:
    return {Path(file.path) for name in tables for file in plan.tables.files.get(name, [])}
