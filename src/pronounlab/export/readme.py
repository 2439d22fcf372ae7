"""The page that opens an export: what it holds, what it lacks, and how to go on from it."""

from collections import Counter
from collections.abc import Mapping
from typing import Any


def write_readme(name: str, manifest: Mapping[str, Any], has_report: bool) -> str:
    """Write the README of the study of this `name`, from its export's manifest."""
    opening = "Open `report.html` first. " if has_report else ""
    paragraphs = [
        f"# {name}",
        f"This study was exported by pronounlab {manifest['version']}. {opening}`methods.md` says what was done, "
        "`citations.bib` has the works that it cites, and `study.yaml` has every setting.",
    ]

    if manifest["undone"]:
        undone = ", ".join(f"{rule} ({count})" for rule, count in manifest["undone"].items())
        paragraphs.append(f"**The study is not finished.** These jobs have no results here: {undone}.")
    if manifest["waived"]:
        paragraphs.append(f"Jobs that earlier code ran, and that were accepted with `--touch`: {manifest['waived']}.")

    reasons = Counter(entry["reason"] for entry in manifest["left_out"].values())
    omissions = [f"- {count} left out, each of which {reason}" for reason, count in sorted(reasons.items())]
    if manifest["coded"]:
        omissions.append(f"- {len(manifest['coded'])} with codes such as `withheld 07` in place of sentences")
    if omissions:
        paragraphs += ["`provenance/export.json` lists the files that are not here in full:", "\n".join(omissions)]

    paragraphs += [
        f"To finish or extend the study, put this folder at `results/{name}` in a pronounlab project, and run:",
        f"```\nsnakemake --profile profiles/local --configfile results/{name}/study.yaml\n```",
        "No export holds its author's input files or local models. Where `study.yaml` names one, the run needs it.",
    ]
    return "\n\n".join(paragraphs) + "\n"
