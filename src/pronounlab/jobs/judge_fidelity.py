"""Judges the pronoun paper's claims for one model and condition."""

from pathlib import Path

from pronounlab.artifacts import read_frame, read_metadata
from pronounlab.claims.fidelity import judge_fidelity
from pronounlab.claims.verdicts import tabulate
from pronounlab.jobs.runner import Job, run
from pronounlab.report.tables import combine


def main(job: Job, parts: list[Path], names: list[str], complete: bool, claims: Path, tests: Path) -> None:
    """`names` says which table each of the parts belongs to."""
    owned = {name: [path for path, owner in zip(parts, names, strict=True) if owner == name] for name in names}
    tables = {name: combine(list(map(read_frame, own)), list(map(read_metadata, own))) for name, own in owned.items()}
    for frame, path in zip(tabulate(judge_fidelity(tables, complete)), (claims, tests), strict=True):
        job.write(frame, path)


if __name__ == "__main__":
    run(main)
