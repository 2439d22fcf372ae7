"""Reading a user's corpora, lexicons and prompts."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import pandas as pd

from pronounlab.errors import InputError, refuse
from pronounlab.files.prompt_files import read_yaml
from pronounlab.files.reading import SENTENCE, find_empty, places, read_table, recode
from pronounlab.tasks.gender.folders import read_folder
from pronounlab.tasks.gender.labels import GENDERS, SPLIT_NAMES, labels_of
from pronounlab.tasks.gender.lexicon import Lexicon
from pronounlab.tasks.gender.prompts import RewritePrompt, WriterPrompt
from pronounlab.tasks.gender.versions import normalise

NAMES = {
    "masculine": ("male", "m", "masc"),
    "feminine": ("female", "f", "fem"),
    "neutral": ("gender-neutral", "n"),
}
#: What the tables call other things.
RESERVED = ("all", "any", "words", "keep", "target", "group", "draw", "content_kept", "others")
HEADERS = ("label", "labels")
WINOGENDER_ID = r"^(.+)\.(\w+)\.txt$"  # the triple, and the label


def read_corpus(path: Path, labels: Sequence[str] = GENDERS, needed: Sequence[str] | None = None) -> pd.DataFrame:
    """`sentence, gender`, the `place` in its file, and `split` and `group` where the file or folder has them.

    `labels` are the lexicon's. It must have any two of them, or else those that are `needed`.
    """
    read = partial(_read_file, labels=labels)
    corpus = read_folder(path, read, _is_corpus) if path.is_dir() else read(path)
    found = set(corpus.gender)
    if needed is None:  # a label that is no gender and that no sentence has may be a slip in the lexicon
        needed = [label for label in labels if label not in GENDERS or len(found) < 2]
    refuse(path, [f"no {label} sentence. Add some." for label in needed if label not in found])
    return corpus.reset_index(drop=True)


def _is_corpus(path: Path) -> bool:
    with suppress(InputError):
        return bool(len(_read_columns(path)))
    return False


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


def _read_file(path: Path, labels: Sequence[str]) -> pd.DataFrame:
    frame = _read_columns(path)
    problems = find_empty(frame, [column for column in ("sentence", "group") if column in frame])
    frame["gender"] = recode(frame.gender, {label: NAMES.get(label, ()) for label in labels}, "label", problems)
    if frame.gender.isna().all() or (frame.gender.isna().any() and tuple(labels) != GENDERS):
        problems.insert(0, "the lexicon decides the labels, and lacks some of these. Give one that has them all.")
    if "split" in frame:
        frame["split"] = recode(frame.split, SPLIT_NAMES, "split", problems)
    refuse(path, problems)
    return frame.filter(["sentence", "gender", "split", "group"]).assign(place=places(path.name, frame))


def read_rewrite_prompt(path: Path, labels: Sequence[str] = GENDERS) -> RewritePrompt:
    prompt = read_yaml(path, RewritePrompt)
    refuse(path, prompt.check_fields({"text"}, {"target"}) + _check_targets(prompt, [*GENDERS, *labels], needed=True))
    return prompt


def read_writer_prompt(path: Path, from_terms: bool) -> WriterPrompt:
    prompt = read_yaml(path, WriterPrompt)
    problems = prompt.check_fields({"text"}, {"target", "topic"} if from_terms else {"target"})
    problems += _check_targets(prompt, GENDERS, needed=from_terms)
    if from_terms and not ("{topic}" in prompt.template and prompt.topics):
        problems.append("a term's sentences would all be alike. Add {topic} to the template, and a list of `topics`.")
    if prompt.reply:
        problems.append("the writer must give the whole sentence. Remove `reply`.")
    refuse(path, problems)
    return prompt


def _check_targets(prompt: RewritePrompt, labels: Sequence[str], needed: bool) -> list[str]:
    problems = [
        f"unknown target {name!r}. Use {', '.join(labels_of(labels))}." for name in prompt.targets if name not in labels
    ]
    if needed and "{target}" not in prompt.template + prompt.reply:
        problems.append("the template lacks its placeholder. Add {target}.")
    return problems


def read_lexicon(path: Path) -> Lexicon:
    frame = read_terms(path, any_labels=True)
    problems = [
        f"rows {', '.join(map(str, rows.index))}: {term!r} has two labels. Keep one."
        for term, rows in frame.groupby(frame.term.map(normalise), sort=False)
        if rows.gender.nunique() > 1
    ]
    refuse(path, problems)
    return Lexicon(dict(zip(frame.term, frame.gender, strict=True)))


def read_terms(path: Path, any_labels: bool = False) -> pd.DataFrame:
    """`term, gender`, as they were typed. One term may stand under several labels."""
    frame = read_table(path, {"term": ("terms", "word"), "gender": HEADERS})
    problems = find_empty(frame.assign(term=frame.term.where(frame.term.map(normalise) != "", "")), ["term", "gender"])
    problems += [
        f"row {number}: {term!r} is several terms or a pattern, and would match neither. Give each word a row."
        for number, term in frame.term[frame.term.str.contains(r"[/,;|*?()\[\]+\n]")].items()
    ]
    unknown: list[str] = []
    genders = recode(frame.gender, NAMES, "label", unknown)
    if any_labels and unknown:
        # "n" is a gender only beside another.
        frame["gender"] = genders.where(genders.notna() & (genders.nunique() > 1), frame.gender.str.casefold())
        problems += [f"the label {label!r} is taken. Rename it." for label in RESERVED if label in set(frame.gender)]
    else:
        frame["gender"], problems = genders, problems + unknown
    if not any_labels or frame.gender.nunique() < 2:
        problems += [f"no {gender} term. Add some." for gender in GENDERS if gender not in set(frame.gender)]
    refuse(path, problems)
    return frame[["term", "gender"]]
