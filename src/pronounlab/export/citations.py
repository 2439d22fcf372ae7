"""The bibliography of an export, which has the works that its methods cite and no others."""

import re

from pronounlab.locations import DATA

REFERENCES = DATA / "references.bib"
#: A citation in Pandoc's Markdown, such as [@geiger2024das], or each of [@geiger2024das; @wu2023boundless].
CITATION = re.compile(r"(?<=[\[ ])@(\w+)(?=[;\]])")
ENTRY = re.compile(r"^@\w+\{(?P<key>\w+),$.*?^\}$", re.MULTILINE | re.DOTALL)


def write_bibliography(methods: str, release: str) -> str:
    """Return the BibTeX of each work that the text cites, in its order. `release` is that of pronounlab which ran."""
    references = REFERENCES.read_text(encoding="utf-8").replace("VERSION", release)
    entries = {entry["key"]: entry[0] for entry in ENTRY.finditer(references)}
    cited = dict.fromkeys(CITATION.findall(methods))
    return "\n\n".join(entries[key] for key in cited) + "\n"
