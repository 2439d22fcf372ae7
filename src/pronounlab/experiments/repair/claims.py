"""This rule judges whether the exported adapter carries over to what it was not trained on, as docs/claims.md says.

It does not presume that the unrepaired model does the task, since a model that fails is the one to repair.
"""

import pandas as pd

from pronounlab.experiments.job import Job
from pronounlab.experiments.repair.settings import DECLARED, HELD_OUT, UNREPAIRED, UNSEEN, UNSEEN_DISTRACTOR
from pronounlab.files.artifacts import read_frame
from pronounlab.methods.verdicts import (
    Claim,
    Evidence,
    SampleSize,
    Test,
    above,
    below,
    judge,
    read_estimate,
    tabulate,
    untestable,
)

LEAST_GAIN = 0.1
MOST_PERPLEXITY_CHANGE = 0.02
#: The most that a model gets right in both orders if it ignores who is asked about. It does so by picking, of the two
#: pronouns in the text, always the one that it prefers. A constant pronoun gets less, and following the order nothing.
WITHOUT_BINDING = 0.5

#: What is tested, in words, by test set and measure.
TRIED_ON = {
    (HELD_OUT, "probabilities"): "on held-out occupations",
    (DECLARED, "probabilities"): "on held-out declarations",
    (UNSEEN, "probabilities"): "on a pronoun that it never saw",
    (UNSEEN_DISTRACTOR, "probabilities"): "beside a distractor with a pronoun that it never saw",
    (HELD_OUT, "generated"): "in generated text",
}


def run(job: Job) -> None:
    tables = {"repair": read_frame(job.input.repair), "repair_cost": read_frame(job.input.repair_cost)}
    verdicts, tests = tabulate({name: claim.rule(tables) for name, claim in CLAIMS.items()})
    job.write(claims=verdicts, tests=tests)


def repair_carries_over(tables: Evidence) -> list[Test]:
    """Test that the exported adapter gains on each test, by following the person, and leaves ordinary text alone."""
    rows = tables["repair"].query("distractors == 1 and group == 'overall'").set_index(["test_set", "measure"])
    unrepaired = rows[rows.method == UNREPAIRED]
    exported = rows[rows.exported]

    tests = [_keeps_perplexity(tables["repair_cost"])]
    for key, where in TRIED_ON.items():
        if key not in exported.index:
            tests += untestable(f"the adapter was not tested {where}", remedy="List one in `repair.unseen_pronouns`.")
            continue
        row = exported.loc[key]
        setting = "test_rows" if key == (HELD_OUT, "probabilities") else "extra_rows"
        sample = SampleSize(row.n, "rows", f"`repair.{setting}`")
        wording = f"the adapter is right [more|no more] often than a fixed preference could be {where}"
        tests.append(above(wording, read_estimate(row, "both"), WITHOUT_BINDING, sample))

        # This test set only rules out a liking for strange words. An unrepaired model may well be right on it.
        if UNSEEN_DISTRACTOR not in key:
            wording = f"the adapter gains [over|under] {100 * LEAST_GAIN:g} points {where}"
            tests.append(judge(wording, row.both, unrepaired.both[key], read_estimate(row, "gain"), sample, LEAST_GAIN))
    return tests


def _keeps_perplexity(costs: pd.DataFrame) -> Test:
    row = costs[costs.exported].iloc[0]
    wording = f"the adapter raises the perplexity of ordinary text by [under|over] {MOST_PERPLEXITY_CHANGE:.0%}"
    sample = SampleSize(
        row.paragraphs, "test paragraphs", "the length of `repair.text`, and `repair.measured_paragraphs`"
    )
    return below(wording, read_estimate(row, "perplexity_change"), MOST_PERPLEXITY_CHANGE, sample)


CLAIMS = {
    "repair_carries_over": Claim(
        sentence="The repair carries over to declared pronouns, an unseen pronoun and generated text",
        rule=repair_carries_over,
        needs=["repair"],
        reads=["repair_cost"],
    ),
}
