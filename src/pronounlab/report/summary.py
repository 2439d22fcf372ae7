"""What the report opens with: each model's findings, and the verdicts."""

from collections import Counter
from typing import Any, NamedTuple

import pandas as pd

from pronounlab.methods.verdicts import INCONCLUSIVE, NOT_SUPPORTED, NOT_TESTABLE, SUPPORTED, Evidence
from pronounlab.report.tables import contexts
from pronounlab.study.registry import CLAIM_WORDS, EXPERIMENTS

ORDER = (SUPPORTED, NOT_SUPPORTED, INCONCLUSIVE, NOT_TESTABLE)


class Judged(NamedTuple):
    claim: str
    counts: dict[str, int]  # by verdict
    rows: list[dict[str, Any]]


def list_findings(tables: Evidence) -> dict[str, list[str]]:
    findings = {}
    for model in dict.fromkeys(name for table in tables.values() for name in table.model):
        own = {name: rows for name, table in tables.items() if len(rows := table[table.model == model])}
        findings[model] = [sentence for declared in EXPERIMENTS.values() for sentence in declared.findings(own)]
        if "claims" in own and (counts := _count(_telling(own["claims"]))).keys() != {NOT_TESTABLE}:
            findings[model].append(
                f"The verdicts on it: {', '.join(f'{n} {verdict}' for verdict, n in counts.items())}."
            )
    return {model: sentences for model, sentences in findings.items() if sentences}


def list_verdicts(claims: pd.DataFrame) -> list[Judged]:
    rows = _telling(claims)
    keys = ["model"] * (rows.model.nunique() > 1) + contexts(rows)
    rows = rows.assign(run=[", ".join(row.dropna()) for _, row in rows[keys].iterrows()])
    return [
        Judged(words, _count(own), own.to_dict("records"))
        for name, words in CLAIM_WORDS.items()
        if len(own := rows[rows.claim == name])
    ]


def _telling(claims: pd.DataFrame) -> pd.DataFrame:
    """That one condition cannot test a claim says nothing, where another of the same model can."""
    untested = claims.verdict == NOT_TESTABLE
    elsewhere = ~untested.groupby([claims.model, claims.claim]).transform("all")
    return claims[~(untested & elsewhere & claims.reindex(columns=["condition"]).condition.notna())]


def _count(claims: pd.DataFrame) -> dict[str, int]:
    counts = Counter(claims.verdict)
    return {verdict: counts[verdict] for verdict in ORDER if counts[verdict]}
