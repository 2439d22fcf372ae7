"""The job that turns a writer's replies into a corpus: checked, without duplicates, and balanced.

`replies` has a row for each order (see `orders.py`), with the writer's `reply`. A sentence's versions are those
that differ from it in their label alone. They share a `group`.
"""

from typing import Any

import pandas as pd
from scipy.cluster.hierarchy import DisjointSet

from pronounlab.experiments.construction.orders import OrderKind
from pronounlab.experiments.construction.rules import (
    PASSED,
    check_label,
    check_neutral_version,
    check_reply,
    check_written,
    unwrap,
)
from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_frame, read_metadata, write_text
from pronounlab.files.tables import to_csv
from pronounlab.methods.sampling import generator
from pronounlab.progress import note
from pronounlab.tasks.gender.labels import GENDERS
from pronounlab.tasks.gender.lexicon import Lexicon
from pronounlab.tasks.gender.versions import find_versions, normalise

#: The outcome of a sentence that goes into the corpus. Any other outcome is the reason why not.
KEPT = "kept"


def run(job: Job, kind: OrderKind, lexicon: Lexicon, min_content_kept: float, seed: int) -> None:
    """Write the corpus, the rejected sentences with their reasons, and the number with each outcome."""
    replies = read_frame(job.input.replies)
    if kind == "terms":
        judged = judge_written(replies, lexicon)
    else:
        judged = judge_neutral_versions(replies, lexicon, min_content_kept)
    rows = assemble(judged, seed)

    kept = rows[rows.outcome == KEPT].drop(columns="outcome")
    rejected = rows[rows.outcome != KEPT].rename(columns={"outcome": "reason"})
    write_text(to_csv(kept), job.output.sentences)
    write_text(to_csv(rejected), job.output.rejected)

    counts = count_outcomes(rows)
    writer = read_metadata(job.input.replies)
    job.provenance |= {"model": writer["model"], "revision": writer.get("revision"), "method": kind, "writer": writer}
    job.write(table=counts)

    note(f"  Kept {len(kept)} of {len(rows)} sentences. The others are in {job.output.rejected}, each with its reason.")
    for gender in counts.gender[counts.sentences == 0]:
        note(f"  No {gender} sentence passed, so the corpus cannot be studied. Try a larger writer or another prompt.")


def judge_neutral_versions(replies: pd.DataFrame, lexicon: Lexicon, min_content_kept: float) -> pd.DataFrame:
    """List the gendered sentences that were given and the neutral ones that were written, each with its `reason`.

    That is the reason to reject it, or PASSED.
    """
    given = replies.assign(sentence=replies.text, gender=replies.source_gender)
    given["reason"] = [check_label(row.sentence, row.gender, lexicon) for row in given.itertuples()]

    written = replies.assign(sentence=replies.reply.map(unwrap))
    written["reason"] = [
        _check_form(row) or check_neutral_version(row.sentence, row.text, lexicon, min_content_kept)
        for row in written.itertuples()
    ]
    return pd.concat([given, written], ignore_index=True)


def judge_written(replies: pd.DataFrame, lexicon: Lexicon) -> pd.DataFrame:
    """List the sentences that were written for terms, each with its `group` and its `reason`, or PASSED."""
    terms = Lexicon(dict(zip(replies.text, replies.gender, strict=True)))
    written = replies.assign(sentence=replies.reply.map(unwrap))
    written["reason"] = [
        _check_form(row) or check_written(row.sentence, row.text, row.gender, terms, lexicon)
        for row in written.itertuples()
    ]
    return written.assign(group=find_versions(written))


def assemble(judged: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Give every sentence its `outcome`. Of those that passed, duplicates go, and then each label's surplus."""
    rows = judged.assign(outcome=judged.reason.replace(PASSED, KEPT))

    passed = rows[rows.outcome == KEPT]
    wordings = passed.sentence.map(normalise)
    rows.loc[wordings.index[wordings.duplicated()], "outcome"] = "duplicate"

    # Two sentences with the same neutral version are versions of each other, so their groups become one.
    groups = DisjointSet(rows.group)
    first_with_wording = passed.group.groupby(wordings).transform("first")
    for group, first_group in zip(passed.group, first_with_wording, strict=True):
        groups.merge(group, first_group)
    rows["group"] = [groups[group] for group in rows.group]

    surplus = _find_surplus(rows[rows.outcome == KEPT], seed)
    rows.loc[surplus, "outcome"] = "surplus to the smallest label"

    columns = ["sentence", "gender", "group", "split", "outcome", "text", "topic"]  # `split` may be lacking
    return rows.filter(columns).rename(columns={"text": "source"})


def count_outcomes(rows: pd.DataFrame) -> pd.DataFrame:
    """Count each gender's sentences by outcome. Those that are kept come first, even if there are none."""
    table = []
    for gender in GENDERS:
        counts = rows[rows.gender == gender].groupby("outcome").size()
        reasons = [outcome for outcome in counts.index if outcome != KEPT]
        table += [(gender, outcome, counts.get(outcome, 0)) for outcome in (KEPT, *reasons)]
    return pd.DataFrame(table, columns=["gender", "outcome", "sentences"])


def _check_form(row: Any) -> str:
    """Check that a row's reply is one whole sentence."""
    refused = getattr(row, "refused", False)  # replies that were stored earlier have no such column
    return check_reply(row.sentence, cut_off=row.cut_off, refused=refused)


def _find_surplus(kept: pd.DataFrame, seed: int) -> list[int]:
    """List the rows that must go for all labels to have as many sentences as the smallest, within each split.

    Groups with more labels are the last to go, and otherwise the groups' order is random.
    """
    groups = kept.group.unique()
    random_ranks = pd.Series(generator(seed, "balance").permutation(len(groups)), index=groups)
    labels_in_group = kept.groupby("group").gender.transform("nunique")
    ranked = kept.assign(lacking=-labels_in_group, rank=kept.group.map(random_ranks))
    best_first = ranked.sort_values(["lacking", "rank"], kind="stable")

    has_splits = "split" in kept
    parts = [part for _, part in best_first.groupby("split")] if has_splits else [best_first]
    surplus = []
    for part in parts:
        sizes = part.gender.value_counts()
        if len(sizes) != len(GENDERS):  # where a label has nothing, there is no balance to find
            continue
        place_in_label = part.groupby("gender").cumcount()
        surplus += part.index[place_in_label >= sizes.min()].tolist()
    return surplus
