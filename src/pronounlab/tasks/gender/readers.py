"""Reading a user's corpora, lexicons and prompts."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import pandas as pd

from pronounlab.errors import InputError, all_of, refuse
from pronounlab.files.reading import SENTENCE, SUFFIXES, find_empty, places, read_table, read_yaml, recode
from pronounlab.tasks.gender.labels import GENDERS, SPLITS
from pronounlab.tasks.gender.lexicon import Lexicon
from pronounlab.tasks.gender.prompts import RewritePrompt, WriterPrompt
from pronounlab.tasks.gender.versions import normalise

NAMES = {
    "masculine": ("male", "m", "masc"),
    "feminine": ("female", "f", "fem"),
    "neutral": ("gender-neutral", "n"),
}
HEADERS = ("label", "labels")
SPLIT_NAMES = dict(zip(SPLITS, [("training",), ("valid", "val", "dev"), ("testing",)], strict=True))
WINOGENDER_ID = r"^(.+)\.(\w+)\.txt$"  # the triple, and the label


def read_corpus(path: Path, needed: Sequence[str] = GENDERS) -> pd.DataFrame:
    """`sentence, gender`, the `place` in its file, and `split` and `group` where the file or folder has them."""
    corpus = _read_folder(path) if path.is_dir() else _read_file(path)
    refuse(path, [f"no {gender} sentence. Add some." for gender in needed if gender not in set(corpus.gender)])
    return corpus.reset_index(drop=True)


def _read_columns(path: Path) -> pd.DataFrame:
    try:
        return read_table(path, {"sentence": SENTENCE, "gender": HEADERS}, {"split": (), "group": ()})
    except InputError:
        with suppress(InputError):
            frame = read_table(path, {"sentence": SENTENCE, "sentid": ()}, {"split": ()})
            parts = frame.sentid.str.extract(WINOGENDER_ID)
            if parts.notna().any(axis=None):
                return frame.assign(group=parts[0].fillna(frame.sentid), gender=parts[1].fillna(frame.sentid))
        raise


def _read_file(path: Path) -> pd.DataFrame:
    frame = _read_columns(path)
    problems = find_empty(frame, [column for column in ("sentence", "group") if column in frame])
    frame["gender"] = read_genders(frame.gender, problems)
    if "split" in frame:
        frame["split"] = recode(frame.split, SPLIT_NAMES, "split", problems)
    refuse(path, problems)
    return frame.filter(["sentence", "gender", "split", "group"]).assign(place=places(path.name, frame))


def _read_folder(folder: Path) -> pd.DataFrame:
    files = corpus_files(folder)
    frames = dict(zip(files, all_of(partial(_read_file, path) for path in files), strict=True))
    if len(set(files.values())) > 1:  # a lone train.csv is a corpus that nobody has split
        in_splits = {sentence for path, split in files.items() if split for sentence in frames[path].sentence}
        for path, split in files.items():
            if not split and set(frames[path].sentence) <= in_splits:
                del frames[path]  # the whole corpus, beside its splits
            elif split and "split" not in frames[path]:
                frames[path]["split"] = split
    corpus = pd.concat(frames.values())
    for column in corpus.columns[corpus.isna().any()]:
        lacking = ", ".join(path.name for path, frame in frames.items() if column not in frame)
        raise InputError(
            f"{folder}: some files give a {column}, but {lacking} does not. "
            "Put only the corpus's own files in a folder, or name one file."
        )
    return corpus


def read_rewrite_prompt(path: Path) -> RewritePrompt:
    prompt = read_yaml(path, RewritePrompt)
    refuse(path, prompt.check_fields({"text"}, {"target"}) + _check_targets(prompt, needed=True))
    return prompt


def read_writer_prompt(path: Path, from_terms: bool) -> WriterPrompt:
    prompt = read_yaml(path, WriterPrompt)
    problems = prompt.check_fields({"text"}, {"target", "topic"} if from_terms else {"target"})
    problems += _check_targets(prompt, needed=from_terms)
    if from_terms and not ("{topic}" in prompt.template and prompt.topics):
        problems.append("a term's sentences would all be alike. Add {topic} to the template, and a list of `topics`.")
    if prompt.reply:
        problems.append("the writer must give the whole sentence. Remove `reply`.")
    refuse(path, problems)
    return prompt


def _check_targets(prompt: RewritePrompt, needed: bool) -> list[str]:
    problems = [f"unknown target {name!r}. Use {', '.join(GENDERS)}." for name in prompt.targets if name not in GENDERS]
    if needed and "{target}" not in prompt.template + prompt.reply:
        problems.append("the template lacks its placeholder. Add {target}.")
    return problems


def read_lexicon(path: Path) -> Lexicon:
    frame = read_terms(path)
    problems = [
        f"rows {', '.join(map(str, rows.index))}: {term!r} has two labels. Keep one."
        for term, rows in frame.groupby(frame.term.map(normalise), sort=False)
        if rows.gender.nunique() > 1
    ]
    refuse(path, problems)
    return Lexicon(dict(zip(frame.term, frame.gender, strict=True)))


def read_terms(path: Path) -> pd.DataFrame:
    """`term, gender`, as they were typed. One term may stand under several labels."""
    frame = read_table(path, {"term": ("terms", "word"), "gender": HEADERS})
    problems = find_empty(frame.assign(term=frame.term.map(normalise)), ["term"])
    frame["gender"] = read_genders(frame.gender, problems)
    problems += [f"no {gender} term. Add some." for gender in GENDERS if gender not in set(frame.gender)]
    refuse(path, problems)
    return frame[["term", "gender"]]


def read_genders(cells: pd.Series, problems: list[str]) -> pd.Series:
    return recode(cells, NAMES, "label", problems)


def corpus_files(folder: Path) -> dict[Path, str | None]:
    """The tables that make up a corpus in a folder, each with the split that its path names."""
    spellings = {spelling: split for split, others in SPLIT_NAMES.items() for spelling in (split, *others)}
    tables = [
        path
        for suffix in SUFFIXES
        for path in sorted(folder.rglob(f"*{suffix}"))
        if not any(part.startswith((".", "~")) for part in path.relative_to(folder).parts)
    ]
    if not tables:
        raise InputError(f"{folder}: holds no table ({', '.join(SUFFIXES)}). Name the corpus's file or folder.")
    # A repository may hold the same tables in several formats.
    chosen = [path for path in tables if path.suffix == tables[0].suffix]
    if others := [path.name for path in tables if path.stem not in {path.stem for path in chosen}]:
        raise InputError(
            f"{folder}: is {others[0]} more of the corpus, or a copy of {chosen[0].name}? "
            "Save all its files in one format, or name one file."
        )
    words = {path: re.findall("[a-z]+", str(path.relative_to(folder)).lower()) for path in chosen}
    return {path: next((spellings[w] for w in reversed(words[path]) if w in spellings), None) for path in chosen}
