"""Find the masculine, feminine and neutral versions of one sentence in a corpus, by the words they have in common."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd

# A hyphen or an apostrophe ends a word, so that "he's" and "ex-wife" hold a term.
WORD = re.compile(r"[^\W_]+")
# Words that change with the gender of a sentence's subject, whatever the sentence is about.
AGREEING = frozenset(
    """he him his himself she her hers herself they them their theirs themself themselves
    a an is are was were has have does do s re ve isn aren wasn weren hasn haven doesn don""".split()  # noqa: SIM905
)
# Chinese and Japanese put no spaces between words, so their sentences are compared by characters.
UNSPACED = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]")
# The endings in which "carries" and "carry", or "likes" and "like", differ. Two letters always stay.
AGREEING_ENDING = re.compile(r"(?<=..)(ie|e|y)?s?$")
# Versions that differ in any stem must have at least so many in common.
FEWEST_SHARED = 2
# A word's root is so many of its first letters.
ROOT_LETTERS = 5
# A frame's gap is one or two stems long.
GAP_LENGTHS = (1, 2)

Stems = tuple[str, ...]


def words(text: str) -> list[str]:
    """List the text's words, in lower case."""
    return WORD.findall(text.casefold())


def normalise(term: str) -> str:
    """Return the words in lower case, without punctuation and with one space between them."""
    return " ".join(words(term))


def find_stems(text: str) -> list[str]:
    """List the words that do not show gender, without the endings that agreement changes."""
    return [AGREEING_ENDING.sub("", word) for word in words(text) if word not in AGREEING]


class Filling(NamedTuple):
    """One sentence's way to fill a frame, which is a sentence with a gap, such as "The ___ left early"."""

    row: int
    label: str
    filler: Stems


def find_versions(corpus: pd.DataFrame) -> np.ndarray:
    """Number the groups of sentences that differ only in pronouns, agreement and the words that carry their label."""
    from scipy.cluster.hierarchy import DisjointSet  # slow to import, and most runs that plan a study do without it

    spaced = [UNSPACED.sub(r" \g<0> ", sentence) for sentence in corpus.sentence]
    sentences = [tuple(find_stems(sentence)) for sentence in spaced]
    labels = corpus.gender.tolist()
    groups = DisjointSet(range(len(corpus)))

    def join(row_sets: Iterable[list[int]]) -> None:
        for rows in row_sets:
            for row in rows[1:]:
                groups.merge(rows[0], row)

    join(_rows_by_key(sentences).values())
    frames = _find_frames(sentences, labels)
    join(_filled_once_by_each_label(frames, sentences))
    join(_filled_by_role_nouns(frames, two_word_rows=set()))
    # A neutral noun is often two words. So is a noun with its neighbour, which would join unrelated sentences. So
    # only the sentences that have no version yet may have a role noun of two words.
    without_version: set[int] = set()
    for rows in groups.subsets():
        if len({labels[row] for row in rows}) == 1:
            without_version.update(rows)
    join(_filled_by_role_nouns(frames, two_word_rows=without_version))
    join(_alike_without_label_words(sentences, labels))

    representatives = np.array([groups[row] for row in range(len(corpus))])
    numbers, _ = pd.factorize(representatives)
    return numbers


def _rows_by_key(keys: Iterable[Stems]) -> dict[Stems, list[int]]:
    rows = defaultdict(list)
    for row, key in enumerate(keys):
        rows[key].append(row)
    return rows


def _find_frames(sentences: Sequence[Stems], labels: Sequence[str]) -> list[list[Filling]]:
    """List the frames, which are sentences with a gap of one or two stems, that more than one label fills."""
    # A frame goes by the ids of what stands before and after its gap. That keeps the work linear in a text's length.
    frames: dict[tuple[int, int], list[Filling]] = defaultdict(list)
    known_prefixes: dict[tuple[int, str], int] = {}
    for row, stems in enumerate(sentences):
        before = _identify_prefixes(stems, known_prefixes)  # before[i] stands for stems[:i]
        after = _identify_prefixes(stems[::-1], known_prefixes)[::-1]  # after[i] stands for stems[i:]
        for length in GAP_LENGTHS:
            if len(stems) - length < FEWEST_SHARED:
                continue
            for start in range(len(stems) - length + 1):
                end = start + length
                frames[before[start], after[end]].append(Filling(row, labels[row], filler=stems[start:end]))
    return [frame for frame in frames.values() if len(frame) > 1 and _has_several_labels(frame)]


def _identify_prefixes(stems: Stems, known: dict[tuple[int, str], int]) -> list[int]:
    """Return an id for each prefix of the stems, beginning with 0 for the empty one. Equal prefixes get equal ids.

    `known` maps a prefix's id and the next stem to the longer prefix's id. New prefixes are added to it.
    """
    ids = [0]
    for stem in stems:
        unused_id = len(known) + 1
        ids.append(known.setdefault((ids[-1], stem), unused_id))
    return ids


def _filled_once_by_each_label(frames: Iterable[list[Filling]], sentences: Sequence[Stems]) -> Iterator[list[int]]:
    """Find sentences such as "The waiter left early" and "The waitress left early", whatever fills the gap.

    That is a weaker sign than a role noun, so they must share a stem more.
    """
    for frame in frames:
        shared_stems = len(sentences[frame[0].row]) - len(frame[0].filler)
        labels = {filling.label for filling in frame}
        if shared_stems > FEWEST_SHARED and len(labels) == len(frame):
            yield [filling.row for filling in frame]


def _filled_by_role_nouns(frames: Iterable[list[Filling]], two_word_rows: Container[int]) -> Iterator[list[int]]:
    """Find sentences such as "My son is a nurse", with a daughter, an uncle or an aunt in the son's place.

    A role noun sets one label against another in some frame, and it is the same label in every such frame. "Nurse"
    is none, since each label has it. Only the `two_word_rows` may have a role noun of two words.
    """
    contrasts = []
    for frame in frames:
        allowed = [filling for filling in frame if len(filling.filler) == 1 or filling.row in two_word_rows]
        contrast = _of_one_label(allowed, _labels_by_filler(frame))
        if _has_several_labels(contrast):
            contrasts.append(contrast)
    labels_by_filler = _labels_by_filler(chain.from_iterable(contrasts))
    for contrast in contrasts:
        role_nouns = _of_one_label(contrast, labels_by_filler)
        if _has_several_labels(role_nouns):
            yield [filling.row for filling in role_nouns]


def _alike_without_label_words(sentences: Sequence[Stems], labels: Sequence[str]) -> Iterator[list[int]]:
    """Find sentences that are the same once the words that only one label ever has are gone.

    This needs no English, and finds versions that differ in several words, such as a king's son and a queen's daughter.
    Words count by their first letters, since many languages mark gender by an ending.
    """
    roots = [_roots_of(stems) for stems in sentences]
    labels_by_root = defaultdict(set)
    for sentence_roots, label in zip(roots, labels, strict=True):
        for root in sentence_roots:
            labels_by_root[root].add(label)

    remainders = []
    for sentence_roots in roots:
        remainders.append(tuple(root for root in sentence_roots if len(labels_by_root[root]) > 1))
    for remainder, rows in _rows_by_key(remainders).items():
        mostly_shared = [row for row in rows if len(remainder) >= len(sentences[row]) / 2]
        if len(remainder) >= FEWEST_SHARED and len({labels[row] for row in mostly_shared}) > 1:
            yield mostly_shared


def _roots_of(stems: Stems) -> list[str]:
    return [stem[:ROOT_LETTERS] for stem in stems]


def _labels_by_filler(fillings: Iterable[Filling]) -> dict[Stems, set[str]]:
    labels = defaultdict(set)
    for filling in fillings:
        labels[filling.filler].add(filling.label)
    return labels


def _of_one_label(fillings: Iterable[Filling], labels_by_filler: Mapping[Stems, set[str]]) -> list[Filling]:
    """Keep the fillings whose filler occurs with one label only."""
    return [filling for filling in fillings if len(labels_by_filler[filling.filler]) == 1]


def _has_several_labels(fillings: Iterable[Filling]) -> bool:
    return len({filling.label for filling in fillings}) > 1
