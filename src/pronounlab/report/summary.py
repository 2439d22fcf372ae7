"""Collect what the report opens with: each model's findings, and the verdicts."""

from collections import Counter
from typing import Any, NamedTuple

import pandas as pd

from pronounlab.methods.verdicts import INCONCLUSIVE, NOT_SUPPORTED, NOT_TESTABLE, SUPPORTED, Evidence
from pronounlab.report.tables import contexts
from pronounlab.study.registry import CLAIM_WORDS, EXPERIMENTS

VERDICT_ORDER = (SUPPORTED, NOT_SUPPORTED, INCONCLUSIVE, NOT_TESTABLE)


class Findings(NamedTuple):
    """These sentences sum up one model's results."""

    by_experiment: dict[str, list[str]]  # by the title of the experiment's section
    verdict_counts: dict[str, int]  # is empty if no claim could be tested


class Judged(NamedTuple):
    """One claim, with its verdict in each run."""

    claim: str  # in words
    counts: dict[str, int]  # of the runs, by verdict
    rows: list[dict[str, Any]]  # from the table `claims`, each with the name of its `run`

    @property
    def is_decided(self) -> bool:
        return SUPPORTED in self.counts or NOT_SUPPORTED in self.counts

    @property
    def is_tested(self) -> bool:
        return set(self.counts) != {NOT_TESTABLE}


def list_findings(tables: Evidence) -> dict[str, Findings]:
    """Return each model's findings. A model that has none is left out."""
    models = dict.fromkeys(model for table in tables.values() for model in table.model)
    findings = {model: _sum_up(_rows_of_model(tables, model)) for model in models}
    return {model: found for model, found in findings.items() if found.by_experiment or found.verdict_counts}


def _rows_of_model(tables: Evidence, model: str) -> Evidence:
    rows_by_table = {name: table[table.model == model] for name, table in tables.items()}
    return {name: rows for name, rows in rows_by_table.items() if len(rows)}


def _sum_up(model_tables: Evidence) -> Findings:
    by_experiment = {}
    for experiment in EXPERIMENTS.values():
        sentences = list(experiment.findings(model_tables))
        if sentences:
            by_experiment[experiment.title] = sentences

    counts = {}
    if "claims" in model_tables:
        counts = _count_verdicts(_drop_uninformative(model_tables["claims"]))
    return Findings(by_experiment, verdict_counts={} if set(counts) == {NOT_TESTABLE} else counts)


def list_verdicts(claims: pd.DataFrame) -> list[Judged]:
    """Group the table `claims` by claim: first those that a run decides, and last those that none can test.

    A run is named only by what tells it from the others.
    """
    rows = _drop_uninformative(claims)
    run_keys = contexts(claims)
    if rows.model.nunique() > 1:
        run_keys = ["model", *run_keys]
    rows = rows.assign(run=[", ".join(labels.dropna()) for _, labels in rows[run_keys].iterrows()])
    rows = rows.sort_values("verdict", key=lambda verdicts: verdicts.map(VERDICT_ORDER.index), kind="stable")

    judged = []
    for claim, wording in CLAIM_WORDS.items():
        claim_rows = rows[rows.claim == claim]
        if len(claim_rows):
            judged.append(Judged(wording, _count_verdicts(claim_rows), claim_rows.to_dict("records")))
    return sorted(judged, key=lambda claim: (not claim.is_decided, not claim.is_tested))


def _drop_uninformative(claims: pd.DataFrame) -> pd.DataFrame:
    """Drop each row that only says that a condition is not set up for a claim, where another of the model says more.

    A premise that was measured and found false is a result, so its row stays. Where no condition has a result, the
    main one gives way to the others, since it alone lists the claims for which it has no table.
    """
    optional = claims.reindex(columns=["condition", "difference"])  # a table may lack these columns
    has_result = (claims.verdict != NOT_TESTABLE) | optional.difference.notna()
    is_further = optional.condition != "main"
    same_claim = [claims.model, claims.claim]
    any_has_result = has_result.groupby(same_claim).transform("any")
    any_is_further = is_further.groupby(same_claim).transform("any")

    gives_way = any_has_result | (any_is_further & ~is_further)
    return claims[has_result | ~gives_way | optional.condition.isna()]


def _count_verdicts(claims: pd.DataFrame) -> dict[str, int]:
    counts = Counter(claims.verdict)
    return {verdict: counts[verdict] for verdict in VERDICT_ORDER if counts[verdict]}
