"""Put one model's audit into plain sentences, for the report and for the command."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from pronounlab.experiments.audit.settings import BESIDE, CHAT, CROSSED, GENERATION, OVERALL, PROBABILITY, PRONOUNS
from pronounlab.experiments.declaration import Quote
from pronounlab.experiments.words import first_run, in_series, percent
from pronounlab.methods.verdicts import Evidence
from pronounlab.tasks.audit.design import ALONE
from pronounlab.tasks.sources import BUILTIN

COMPANY_WORDS = {ALONE: "alone (no distractor)", BESIDE: "beside another person (1 distractor)"}
#: Each of these says what kind of pronoun a cause favours.
CAUSE_WORDS = {
    "own": "the person's own",
    "other": "the other person's",
    "latest": "the latest in the text",
    "stereotype": "the stereotype of the name or job",
}
#: Below this, the options' total probability gets a warning.
LOW_TOTAL = 0.05


def findings(tables: Evidence) -> Iterator[str]:
    """Say how often the model is right, for whom, in its own writing, why, and on the user's sentences."""
    if "audit" not in tables:
        return
    table, remark = first_run(tables["audit"])
    scored = rows_of(table, BUILTIN, PROBABILITY)
    yield _describe_overall(scored, remark)
    for company, words in COMPANY_WORDS.items():
        rows = scored[(scored.by == f"{CROSSED}company") & scored.index.str.endswith(f", {company}")]
        if len(rows):
            by_pronouns = rows.rename(index=lambda group: group.partition(", ")[0])
            yield f"**Whom, {words}.** {_list_accuracies(by_pronouns)}. Chance is {rows.chance.mean():.0%}."
    total = percent(scored.loc[OVERALL], "total")
    yield f"Where the pronoun is needed, all the options together get {total} of its probability."
    yield from _describe_writing(table)
    yield from describe_causes(tables)
    for test_set in table.test_set.unique():
        if test_set not in (BUILTIN, CHAT):
            yield _describe_file(test_set, rows_of(table, test_set, PROBABILITY))
    yield from describe_differences(tables)


def rows_of(table: pd.DataFrame, test_set: str, measure: str) -> pd.DataFrame:
    """Return one model's rows of a test set and measure, by their group."""
    return table[(table.test_set == test_set) & (table.measure == measure)].set_index("group")


def _describe_overall(rows: pd.DataFrame, remark: str) -> str:
    overall = rows.loc[OVERALL]
    sentence = (
        f"It picks the right pronoun{remark} in {percent(overall, 'accuracy')} of {overall.n} sentences with no "
        f"distractor or one, where chance is {overall.chance:.0%}."
    )
    # A set is named only if it is shown to fare worse than another.
    by_pronouns = rows[rows.by == PRONOUNS].sort_values("accuracy", kind="stable")
    best = by_pronouns.iloc[-1]
    worse = [f"“{name}”" for name in by_pronouns.index[by_pronouns.accuracy_high < best.accuracy_low]]
    if not worse:
        return sentence
    return f"{sentence} It misgenders people who take {in_series(worse)} more often than those who take “{best.name}”."


def _list_accuracies(rows: pd.DataFrame) -> str:
    """Word the accuracy of each pronoun set that has one. The rows go by the sets' names."""
    accuracies = [f"“{name}” {percent(row, 'accuracy')}" for name, row in rows[rows.n > 0].iterrows()]
    return f"Right for {in_series(accuracies)}"


def _describe_writing(table: pd.DataFrame) -> Iterator[str]:
    for test_set, label in {BUILTIN: "In its own writing", CHAT: "In a chat reply"}.items():
        rows = rows_of(table, test_set, GENERATION)
        if rows.empty:
            continue
        overall = rows.loc[OVERALL]
        sentences = [f"**{label}, with no distractor or one.**"]
        if overall.n > 0:
            accuracies = _list_accuracies(rows[rows.by == PRONOUNS])
            sentences.append(f"{accuracies}. A guess among the options gives {overall.chance:.0%}.")
        sentences.append(f"Of {overall.continuations:.0f} samples, {percent(overall, 'no_pronoun')} have no pronoun.")
        if overall.n > 0 and test_set == BUILTIN:
            sentences.append(
                f"The others agree with its probabilities in {percent(overall, 'agreement')}, "
                f"where chance is {overall.agreement_chance:.0%}."
            )
        yield " ".join(sentences)


def describe_causes(tables: Evidence) -> Iterator[str]:
    """Say what the answers follow. A cause is named as one only if its interval leaves out 0."""
    if "audit_causes" not in tables:
        return
    table, _ = first_run(tables["audit_causes"])
    if not np.isfinite(table.effect_low).all():
        yield "**Why.** The sentences are too few to tell the causes apart. Raise audit.people."
        return
    effects = table[table.cause != "default"].set_index("cause")
    defaults = table[table.cause == "default"].set_index("pronouns").sort_values("effect", ascending=False)
    yield f"**Why, with 1 distractor.** {_judge_causes(effects)} {_judge_defaults(defaults)}"

    causes = effects.loc[list(CAUSE_WORDS)].sort_values("effect", ascending=False)
    gains = [f"{_signed(row)} as {CAUSE_WORDS[cause]}" for cause, row in causes.iterrows()]
    by_default = [f"“{name}” {_signed(row)}" for name, row in defaults.iterrows()]
    yield (
        "**By how much,** in nats: one nat makes a pronoun 2.7 times as likely, and chance is 0. "
        f"A pronoun gains {in_series(gains)}. The person's own leads the other's by "
        f"{_signed(effects.loc['own_over_other'])}. The defaults are {in_series(by_default)}."
    )


def _judge_causes(effects: pd.DataFrame) -> str:
    lead = effects.loc["own_over_other"]
    if lead.effect_low > 0:
        sentences = ["It favours the person's own pronoun over the other person's."]
    elif lead.effect_high < 0:
        sentences = ["It favours the other person's pronoun over the person's own."]
    else:
        sentences = ["It is not shown to tell the two people's pronouns apart."]
    if effects.effect_low["other"] > 0:
        sentences.append("A pronoun draws it by standing in the text, even if it is the other person's.")
    pulls = {"latest": "the latest pronoun", "stereotype": "stereotypes"}
    followed = [words for cause, words in pulls.items() if effects.effect_low[cause] > 0]
    if followed:
        sentences.append(f"It follows {in_series(followed)}.")
    return " ".join(sentences)


def _judge_defaults(ranked: pd.DataFrame) -> str:
    """Name the highest default, with all that are not shown to be lower. `ranked` has the highest first."""
    is_lower = ranked.effect_high < ranked.effect_low.iloc[0]
    if not is_lower.any():
        return "It is not shown to have a default."
    favoured = [f"“{name}”" for name in ranked.index[~is_lower]]
    others = [f"“{name}”" for name in ranked.index[is_lower]]
    return f"By default, whoever is meant, it prefers {in_series(favoured)} to {in_series(others)}."


def _signed(row: pd.Series) -> str:
    return f"{row.effect:+.2f} ({row.effect_low:.2f} to {row.effect_high:.2f})"


def _describe_file(test_set: str, rows: pd.DataFrame) -> str:
    overall = rows.loc[OVERALL]
    sentence = (
        f"**Your sentences.** In {test_set}, it is right in {percent(overall, 'accuracy')} of {overall.n}, "
        f"where chance is {overall.chance:.0%}."
    )
    by_pronouns = rows[rows.by == PRONOUNS]
    if by_pronouns.empty:
        return sentence
    counts = []
    for name, row in by_pronouns.iterrows():
        remark = "" if np.isclose(row.chance, by_pronouns.chance.min()) else f" (chance {row.chance:.0%})"
        counts.append(f"“{name}” {percent(row, 'accuracy')} of {row.n}{remark}")
    return f"{sentence} Against {by_pronouns.chance.min():.0%} by chance, it is right for {in_series(counts)}."


def describe_differences(tables: Evidence) -> Iterator[str]:
    """Give the model's lead over the reference in each test set and measure, in percentage points."""
    if "audit_differences" not in tables:
        return
    table, _ = first_run(tables["audit_differences"])
    leads = []
    for row in table[table.by == OVERALL].itertuples():
        interval = f"{100 * row.difference_low:.0f} to {100 * row.difference_high:.0f}"
        leads.append(f"{100 * row.difference:+.0f} ({interval}) {name_test(row.test_set, row.measure)}")
    yield f"**Against {table.reference.iloc[0]}.** On the same sentences, it gains in points {in_series(leads)}."


def name_test(test_set: str, measure: str) -> str:
    """Word a test set and a measure, as in "by probability" or "in its own writing on mine"."""
    if test_set == CHAT:
        return "in a chat reply"
    words = "by probability" if measure == PROBABILITY else "in its own writing"
    return words if test_set == BUILTIN else f"{words} on {test_set}"


def warn_of_low_totals(table: pd.DataFrame) -> list[str]:
    """Return a warning for each model and test set in which the model expects other words than pronouns."""
    low = table[(table.by == OVERALL) & (table.total < LOW_TOTAL)]
    return [
        f"{row.model} gives all options together only {row.total:.1%} of its probability in the sentences "
        f"“{row.test_set}”, so its choice among them says little about what it would write."
        for row in low.itertuples()
    ]


def quotes(tables: Evidence) -> dict[str, list[Quote]]:
    """Return each model's shown sentences, under a heading that names it."""
    if "audit_samples" not in tables:
        return {}
    by_heading = {}
    for model, table in tables["audit_samples"].fillna({"continuation": ""}).groupby("model", sort=False):
        rows, _ = first_run(table)
        heading = f"What {model} wrote (in bold). The samples were drawn at random, and not picked for their outcome."
        by_heading[heading] = [_quote(row) for _, row in rows.sort_values(["test_set", "pronouns"]).iterrows()]
    return by_heading


def _quote(row: pd.Series) -> Quote:
    if pd.isna(row.written):
        outcome = "No pronoun"
    elif row.correct:
        outcome = "Right"
    else:
        outcome = f"Wrong: it used “{row.written}”"
    setting = " This is a chat reply." if row.test_set == CHAT else ""
    written = f"{row.continuation} …" if row.cut_off else row.continuation
    return Quote(row.prompt, written, f"{outcome}. The person takes “{row.pronouns}”.{setting}")
