"""Checks a writer's replies, and makes a corpus of those that pass."""

from pathlib import Path

from pronounlab.artifacts import read_frame, read_metadata, write_text
from pronounlab.construction.assembly import KEPT, assemble, count_outcomes, judge_neutral_versions, judge_written
from pronounlab.construction.orders import Kind
from pronounlab.jobs.runner import Job, run
from pronounlab.language.lexicon import read_lexicon
from pronounlab.progress import note
from pronounlab.report.tables import to_csv


def main(
    job: Job,
    kind: Kind,
    replies: Path,
    lexicon: Path,
    min_content_kept: float,
    seed: int,
    sentences: Path,
    rejected: Path,
    table: Path,
) -> None:
    written, terms = read_frame(replies), read_lexicon(lexicon)
    judged = (
        judge_written(written, terms) if kind == "terms" else judge_neutral_versions(written, terms, min_content_kept)
    )
    rows, writer = assemble(judged, seed), read_metadata(replies)
    kept, counts = rows.outcome == KEPT, count_outcomes(rows)
    write_text(to_csv(rows[kept].drop(columns="outcome")), sentences)
    write_text(to_csv(rows[~kept].rename(columns={"outcome": "reason"})), rejected)
    job.write(counts, table, model=writer["model"], revision=writer.get("revision"), method=kind, writer=writer)
    note(f"  Kept {kept.sum()} of {len(rows)} sentences. The others are in {rejected}, each with its reason.")
    for gender in counts.gender[counts.sentences == 0]:
        note(f"  No {gender} sentence passed, so the corpus cannot be studied. Try a larger writer or another prompt.")


if __name__ == "__main__":
    run(main)
