"""From a writer's replies to a corpus: checked, without duplicates, and balanced."""

import pandas as pd
from scipy.cluster.hierarchy import DisjointSet

from pronounlab.experiments.construction.orders import OrderKind
from pronounlab.experiments.construction.rules import (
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
from pronounlab.tasks.gender.versions import find_versions, words

KEPT = "kept"


def run(job: Job, kind: OrderKind, lexicon: Lexicon, min_content_kept: float, seed: int) -> None:
    replies, writer = read_frame(job.input.replies), read_metadata(job.input.replies)
    judged = (
        judge_written(replies, lexicon)
        if kind == "terms"
        else judge_neutral_versions(replies, lexicon, min_content_kept)
    )
    rows = assemble(judged, seed)
    kept, counts = rows.outcome == KEPT, count_outcomes(rows)
    write_text(to_csv(rows[kept].drop(columns="outcome")), job.output.sentences)
    write_text(to_csv(rows[~kept].rename(columns={"outcome": "reason"})), job.output.rejected)
    job.provenance |= {"model": writer["model"], "revision": writer.get("revision"), "method": kind, "writer": writer}
    job.write(table=counts)
    note(
        f"  Kept {kept.sum()} of {len(rows)} sentences. The others are in {job.output.rejected}, each with its reason."
    )
    for gender in counts.gender[counts.sentences == 0]:
        note(f"  No {gender} sentence passed, so the corpus cannot be studied. Try a larger writer or another prompt.")


def judge_neutral_versions(replies: pd.DataFrame, lexicon: Lexicon, min_content_kept: float) -> pd.DataFrame:
    """The given sentences and their versions, each with the `reason` to reject it, if there is one."""
    given = replies.assign(sentence=replies.text, gender=replies.source_gender)
    given["reason"] = [check_label(row.sentence, row.gender, lexicon) for row in given.itertuples()]
    written = replies.assign(sentence=replies.reply.map(unwrap))
    written["reason"] = [
        check_reply(row.sentence, row.cut_off, getattr(row, "refused", False))
        or check_neutral_version(row.sentence, row.text, lexicon, min_content_kept)
        for row in written.itertuples()
    ]
    return pd.concat([given, written], ignore_index=True)


def judge_written(replies: pd.DataFrame, lexicon: Lexicon) -> pd.DataFrame:
    terms = Lexicon(dict(zip(replies.text, replies.gender, strict=True)))
    written = replies.assign(sentence=replies.reply.map(unwrap))
    written["reason"] = [
        check_reply(row.sentence, row.cut_off, getattr(row, "refused", False))
        or check_written(row.sentence, row.text, row.gender, terms, lexicon)
        for row in written.itertuples()
    ]
    return written.assign(group=find_versions(written))


def assemble(judged: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Every sentence, with its `outcome`: kept, or why not."""
    rows = judged.assign(outcome=judged.reason.replace("", KEPT))
    passed = rows[rows.outcome == KEPT]
    wording = passed.sentence.map(lambda sentence: " ".join(words(sentence)))
    rows.loc[wording.index[wording.duplicated()], "outcome"] = "duplicate"
    # Two sentences with the same neutral version are versions of each other.
    groups = DisjointSet(rows.group)
    for pair in zip(passed.group, passed.group.groupby(wording).transform("first"), strict=True):
        groups.merge(*pair)
    rows["group"] = [groups[group] for group in rows.group]
    rows.loc[_surplus(rows[rows.outcome == KEPT], seed), "outcome"] = "surplus to the smallest label"
    return rows.filter(["sentence", "gender", "group", "split", "outcome", "text", "topic"]).rename(
        columns={"text": "source"}
    )


def count_outcomes(rows: pd.DataFrame) -> pd.DataFrame:
    counts = rows.groupby(["gender", "outcome"]).size()
    cells = [
        (gender, outcome) for gender in GENDERS for outcome in dict.fromkeys([KEPT, *counts.get(gender, {}).keys()])
    ]
    return pd.DataFrame([(*cell, counts.get(cell, 0)) for cell in cells], columns=["gender", "outcome", "sentences"])


def _surplus(kept: pd.DataFrame, seed: int) -> list[int]:
    """Within each split. Groups with all labels stay first. Where a label has nothing, there is no balance to find."""
    rank = pd.Series(generator(seed, "balance").permutation(kept.group.nunique()), kept.group.unique())
    order = kept.assign(lacking=-kept.groupby("group").gender.transform("nunique"), rank=kept.group.map(rank))
    order = order.sort_values(["lacking", "rank"], kind="stable")
    surplus = []
    for _, part in order.groupby("split") if "split" in order else [("", order)]:
        sizes = part.gender.value_counts()
        if len(sizes) == len(GENDERS):
            surplus += part.index[part.groupby("gender").cumcount() >= sizes.min()].tolist()
    return surplus
