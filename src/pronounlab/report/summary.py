"""Collect what the report opens with: each model's findings, and the verdicts."""

from collections import Counter
from typing import Any, NamedTuple

import pandas as pd

from pronounlab.methods.verdicts import INCONCLUSIVE, NOT_SUPPORTED, NOT_TESTABLE, SUPPORTED, Evidence
from pronounlab.report.tables import contexts
from pronounlab.study.registry import CLAIM_WORDS, EXPERIMENTS

VERDICT_ORDER = (SUPPORTED, NOT_SUPPORTED, INCONCLUSIVE, NOT_TESTABLE)


class Judged(NamedTuple):
    """One claim, with its verdict in each run."""

    claim: str  # in words
    counts: dict[str, int]  # of the runs, by verdict
    rows: list[dict[str, Any]]  # from the table `claims`, each with the name of its `run`


def list_findings(tables: Evidence) -> dict[str, list[str]]:
    """Return the sentences that sum up each model's results. A model that has none is left out."""
    models = dict.fromkeys(model for table in tables.values() for model in table.model)
    findings = {}
    for model in models:
        sentences = _sum_up(_rows_of_model(tables, model))
        if sentences:
            findings[model] = sentences
    return findings


def _rows_of_model(tables: Evidence, model: str) -> Evidence:
    rows_by_table = {name: table[table.model == model] for name, table in tables.items()}
    return {name: rows for name, rows in rows_by_table.items() if len(rows)}


def _sum_up(model_tables: Evidence) -> list[str]:
    """List each experiment's findings on one model, and count the verdicts if any claim could be tested."""
    sentences: list[str] = []
    for experiment in EXPERIMENTS.values():
        sentences += experiment.findings(model_tables)
    if "claims" in model_tables:
        counts = _count_verdicts(_drop_uninformative(model_tables["claims"]))
        if set(counts) != {NOT_TESTABLE}:
            tally = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
            sentences.append(f"The verdicts on it: {tally}.")
    return sentences


def list_verdicts(claims: pd.DataFrame) -> list[Judged]:
    """Group the table `claims` by claim. A run is named only by what tells it from the others."""
    rows = _drop_uninformative(claims)
    run_keys = contexts(rows)
    if rows.model.nunique() > 1:
        run_keys = ["model", *run_keys]
    rows = rows.assign(run=[", ".join(labels.dropna()) for _, labels in rows[run_keys].iterrows()])

    judged = []
    for claim, wording in CLAIM_WORDS.items():
        claim_rows = rows[rows.claim == claim]
        if len(claim_rows):
            judged.append(Judged(wording, _count_verdicts(claim_rows), claim_rows.to_dict("records")))
    return judged


def _drop_uninformative(claims: pd.DataFrame) -> pd.DataFrame:
    """Drop each row that says that a condition cannot test a claim, where another of the same model can."""
    is_untested = claims.verdict == NOT_TESTABLE
    is_tested_somewhere = ~is_untested.groupby([claims.model, claims.claim]).transform("all")
    has_condition = claims.reindex(columns=["condition"]).condition.notna()  # the column itself may be missing
    return claims[~(is_untested & is_tested_somewhere & has_condition)]


def _count_verdicts(claims: pd.DataFrame) -> dict[str, int]:
    counts = Counter(claims.verdict)
    return {verdict: counts[verdict] for verdict in VERDICT_ORDER if counts[verdict]}
