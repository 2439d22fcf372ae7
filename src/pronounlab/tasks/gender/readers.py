"""Read a user's corpora, lexicons and prompts."""

from collections.abc import Sequence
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

#: The other ways in which a table may spell each gender.
GENDER_NAMES = {
    "masculine": ("male", "m", "masc"),
    "feminine": ("female", "f", "fem"),
    "neutral": ("gender-neutral", "n"),
}
#: No label may have one of these names, because the result tables use them for other things.
RESERVED = ("all", "any", "words", "keep", "target", "group", "draw", "content_kept", "others")
#: The other headers that the column `gender` may have.
LABEL_HEADERS = ("label", "labels")
#: Winogender gives a sentence's group and label in its id, such as technician.customer.1.male.txt.
WINOGENDER_ID = r"^(?P<group>.+)\.(?P<gender>\w+)\.txt$"
#: A term with one of these characters is meant as a list or a pattern, such as he/him or wait*.
PATTERN_CHARACTERS = r"[/,;|*?()\[\]+\n]"


def read_corpus(path: Path, labels: Sequence[str] = GENDERS, needed: Sequence[str] | None = None) -> pd.DataFrame:
    """Return the columns `sentence`, `gender` and `place`, and `split` and `group` where the file or folder has them.

    `place` names a sentence's file and row. `labels` are the lexicon's. The corpus must have the `needed` ones, or
    by default any two.
    """
    read_file = partial(_read_corpus_file, labels=labels)
    corpus = read_folder(path, read_file, _is_corpus) if path.is_dir() else read_file(path)

    present = set(corpus.gender)
    if needed is None:
        # A label that is no gender and that no sentence has may be a slip in the lexicon.
        other_labels = [label for label in labels if label not in GENDERS]
        needed = labels if len(present) < 2 else other_labels
    refuse(path, [f"no {label} sentence. Add some." for label in needed if label not in present])
    return corpus.reset_index(drop=True)


def _read_corpus_file(path: Path, labels: Sequence[str]) -> pd.DataFrame:
    frame = _read_corpus_columns(path)
    problems = find_empty(frame, [column for column in ("sentence", "group") if column in frame])

    spellings = {label: GENDER_NAMES.get(label, ()) for label in labels}
    frame["gender"] = recode(frame.gender, spellings, "label", problems)
    is_unknown = frame.gender.isna()
    has_custom_labels = tuple(labels) != GENDERS
    if is_unknown.all() or (is_unknown.any() and has_custom_labels):
        problems.insert(0, "the lexicon decides the labels, and lacks some of these. Give one that has them all.")

    if "split" in frame:
        frame["split"] = recode(frame.split, SPLIT_NAMES, "split", problems)
    refuse(path, problems)
    return frame.filter(["sentence", "gender", "split", "group"]).assign(place=places(path.name, frame))


def _is_corpus(path: Path) -> bool:
    try:
        return len(_read_corpus_columns(path)) > 0
    except InputError:
        return False


def _read_corpus_columns(path: Path) -> pd.DataFrame:
    """Read a table with sentences and labels, or one in Winogender's layout. An error speaks of the first."""
    try:
        return read_table(path, {"sentence": SENTENCE, "gender": LABEL_HEADERS}, optional={"split": (), "group": ()})
    except InputError:
        winogender = _read_winogender(path)
        if winogender is None:
            raise
        return winogender


def _read_winogender(path: Path) -> pd.DataFrame | None:
    """Read a table whose column `sentid` gives groups and labels, or return None if it is no such table."""
    try:
        frame = read_table(path, {"sentence": SENTENCE, "sentid": ()}, optional={"split": ()})
    except InputError:
        return None
    parts = frame.sentid.str.extract(WINOGENDER_ID)
    if parts.isna().all(axis=None):
        return None
    # An id of another form stands as its row's label, so that the message about unknown labels quotes it.
    return frame.assign(group=parts["group"].fillna(frame.sentid), gender=parts["gender"].fillna(frame.sentid))


def read_rewrite_prompt(path: Path, labels: Sequence[str] = GENDERS) -> RewritePrompt:
    prompt = read_yaml(path, RewritePrompt)
    problems = prompt.check_fields(passage_fields={"text"}, other_fields={"target"})
    problems += _check_targets(prompt, [*GENDERS, *labels], needs_target=True)
    refuse(path, problems)
    return prompt


def read_writer_prompt(path: Path, from_terms: bool) -> WriterPrompt:
    """Read a prompt for writing a corpus: of new sentences `from_terms`, or else of neutral versions of given ones."""
    prompt = read_yaml(path, WriterPrompt)
    other_fields = {"target", "topic"} if from_terms else {"target"}
    problems = prompt.check_fields(passage_fields={"text"}, other_fields=other_fields)
    problems += _check_targets(prompt, GENDERS, needs_target=from_terms)
    if from_terms and not ("{topic}" in prompt.template and prompt.topics):
        problems.append("a term's sentences would all be alike. Add {topic} to the template, and a list of `topics`.")
    if prompt.reply:
        problems.append("the writer must give the whole sentence. Remove `reply`.")
    refuse(path, problems)
    return prompt


def _check_targets(prompt: RewritePrompt, labels: Sequence[str], needs_target: bool) -> list[str]:
    problems = []
    for target in prompt.targets:
        if target not in labels:
            problems.append(f"unknown target {target!r}. Use {', '.join(labels_of(labels))}.")
    if needs_target and "{target}" not in prompt.template + prompt.reply:
        problems.append("the template lacks its placeholder. Add {target}.")
    return problems


def read_lexicon(path: Path) -> Lexicon:
    """Read a table of terms with any two or more labels, in which each term has one label."""
    frame = read_terms(path, any_labels=True)
    terms = frame.term.map(normalise)
    is_ambiguous = frame.gender.groupby(terms).transform("nunique") > 1
    problems = []
    for term, rows in frame[is_ambiguous].groupby(terms[is_ambiguous], sort=False):
        problems.append(f"rows {', '.join(map(str, rows.index))}: {term!r} has two labels. Keep one.")
    refuse(path, problems)
    return Lexicon(dict(zip(frame.term, frame.gender, strict=True)))


def read_terms(path: Path, any_labels: bool = False) -> pd.DataFrame:
    """Return the columns `term`, as it was typed, and `gender`. One term may stand under several labels.

    The labels must be all three genders, or with `any_labels` any two or more.
    """
    frame = read_table(path, {"term": ("terms", "word"), "gender": LABEL_HEADERS})
    problems = _check_terms(frame)

    unknown_labels: list[str] = []
    genders = recode(frame.gender, GENDER_NAMES, "label", unknown_labels)
    if any_labels and unknown_labels:
        # A label such as "n" means a gender only beside another gender.
        is_gender = genders.notna() & (genders.nunique() > 1)
        frame["gender"] = genders.where(is_gender, frame.gender.str.casefold())
        problems += [f"the label {label!r} is taken. Rename it." for label in RESERVED if label in set(frame.gender)]
    else:
        frame["gender"] = genders
        problems += unknown_labels

    if not any_labels or frame.gender.nunique() < 2:
        problems += [f"no {gender} term. Add some." for gender in GENDERS if gender not in set(frame.gender)]
    refuse(path, problems)
    return frame[["term", "gender"]]


def _check_terms(frame: pd.DataFrame) -> list[str]:
    """List the empty cells, and the terms that could never match. A term without a word counts as empty."""
    has_word = frame.term.map(normalise) != ""
    problems = find_empty(frame.assign(term=frame.term.where(has_word, "")), ["term", "gender"])
    for number, term in frame.term[frame.term.str.contains(PATTERN_CHARACTERS)].items():
        problems.append(
            f"row {number}: {term!r} is several terms or a pattern, and would match neither. Give each word a row."
        )
    return problems
