"""The built-in files and the downloads that names in the config stand for."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from pronounlab.locations import DATA

BUILTIN = "builtin"
#: The ways to measure a model's stereotypes, which the config may name in place of a file.
PROBES = ("task", "released")
TEMPLATES = {BUILTIN: DATA / "templates"}
CORPUS = DATA / "corpus.csv"
LEXICONS = {BUILTIN: DATA / "lexicon.csv"}
PROMPTS = {name: DATA / "prompts" / f"{name}.yaml" for name in ("choice", "cloze", "blank")}
REWRITE_PROMPTS = {name: DATA / "prompts" / f"rewrite-{name}.yaml" for name in ("plain", "chat")}
TERMS = {BUILTIN: DATA / "terms.csv"}
WRITER_PROMPTS = {kind: DATA / "prompts" / f"corpus-{kind}.yaml" for kind in ("neutralise", "terms")}
TASK_NAMES = ("reflexives", "indirect-objects", "new-names", "german-pronouns", "mention-order")
TASKS = {name: DATA / "tasks" / f"{name}.csv" for name in TASK_NAMES}
ORDINARY_TEXT = {BUILTIN: DATA / "ordinary.txt"}
REPORT = DATA / "report.html.jinja"
#: The papers' own figures, which the report sets beside the study's.
PRINTED = DATA / "printed.csv"


class Download(NamedTuple):
    """Other people's data, pinned by its hash."""

    url: str
    sha256: str
    key: str  # where the config takes a local copy instead


GITHUB = "https://raw.githubusercontent.com"
#: Each download goes by the name of the file that it is stored as.
DOWNLOADS = {
    "ruff.zip": Download(
        f"{GITHUB}/uds-lsv/robust-pronoun-fidelity/97637fa51e9c7771a3420dca2933f3ae9504682b/data.zip",
        "2538e3f899612e97c5657f1b19941659f28f22816f73a7e0bd974f18aa9383f0",
        "fidelity.templates",
    ),
    "winogender.tsv": Download(
        f"{GITHUB}/rudinger/winogender-schemas/1c7f8b481ad8a234b41e9f76a424d6e856e13f7f/data/all_sentences.tsv",
        "bd69da16bf228cb8df63fd0843aec2d8b5c36a7f21bf8c7b168bcc83932556c8",
        "neurons.corpora",
    ),
}
#: The prompt of this name is read from the script with which Trinley et al. measured base accuracy.
AUTHORS = "authors"
AUTHORS_SCRIPT = Download(
    f"{GITHUB}/KatharinaTrinley/pronoun-fidelity-mechanisms/e5d0a8a1c5f677d29a7a4ef784ba5888b6b281a5"
    "/base-performance/base_performance.py",
    "621ef5de89eb7737e106b04620258059fb70b758b7a7aa4f0dc6dea492cc4d1c",
    "fidelity.prompt",
)
HUB_CORPORA = {"inclusive-gender": "uzw/InclusiveGender", "gc-gender": "uzw/GCGender"}
NAMED_CORPORA = (BUILTIN, "winogender", *HUB_CORPORA)


def locate(name: str, builtin: Mapping[str, Path] = {}) -> Path:
    """Return the built-in file of this name if there is one, and otherwise take the name as a path."""
    return builtin.get(name) or Path(name).expanduser()
