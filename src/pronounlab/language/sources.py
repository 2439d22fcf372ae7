"""What the names of data in the config stand for: built-in files, and downloads."""

from collections.abc import Mapping
from pathlib import Path

from pronounlab.locations import DATA

BUILTIN = "builtin"
PROBES = ("task", "released")
TEMPLATES = {BUILTIN: DATA / "templates"}
CORPUS = DATA / "corpus.csv"
LEXICONS = {BUILTIN: DATA / "lexicon.csv"}
PROMPTS = {name: DATA / "prompts" / f"{name}.yaml" for name in ("choice", "cloze")}
REWRITE_PROMPTS = {name: DATA / "prompts" / f"rewrite-{name}.yaml" for name in ("plain", "chat")}
#: What the tiny models' tokenizer is trained on.
TINY_TEXTS = [DATA / "templates" / "task.tsv", DATA / "templates" / "context.tsv", CORPUS]

RUFF_COMMIT = "97637fa51e9c7771a3420dca2933f3ae9504682b"
RUFF_URL = f"https://raw.githubusercontent.com/uds-lsv/robust-pronoun-fidelity/{RUFF_COMMIT}/data.zip"
RUFF_SHA256 = "2538e3f899612e97c5657f1b19941659f28f22816f73a7e0bd974f18aa9383f0"
HUB_CORPORA = {"inclusive-gender": "uzw/InclusiveGender", "gc-gender": "uzw/GCGender"}


def locate(name: str, builtin: Mapping[str, Path] = {}) -> Path:
    return builtin.get(name) or Path(name).expanduser()
