"""Say which kind of thing a subspace holds, and test that it is more than the word or the answer.

Where a pair's label is its source's own word and its source's own answer, any site passes that holds either. So a
subspace that passes is compared with three *look-alikes*, which `controls` defines:

    if it does not beat      its `kind` is
    word                     the word
    answer                   the answer
    other_mechanism          shared

It beats one if that has under half of its specific effect, and if it also leads in IIA by 0.05. A lead in IIA alone
would be too easy, since training gains a few points over anything untrained.

A subspace can hold the answer in other directions than the options' own. It then carries every mechanism's effect,
so it is also *shared* if it moves the answers on the other mechanisms' pairs over half as far as the whole vector does.

A `row` has the columns of `controls.measure_iia`, and may have those of `controls.measure_leak`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from pronounlab.methods.recovery import IIA_MARGIN, NATS, beats_in_nats, rests_on_margins
from pronounlab.methods.verdicts import SUPPORTED, SampleSize, Test, decide, judge, read_estimate, untestable

THE_WORD = "the word"
THE_ANSWER = "the answer"
SHARED = "shared"
NONE_OF_THESE = "none of these"
#: The subspace leads every look-alike, but not by the whole interval, or one of them could not be run.
UNDECIDED = "undecided"
#: The source is not shown to move the answer through the subspace, so there is nothing to name.
NO_EFFECT = "no clear effect"

#: Each kind as the end of a sentence that begins with a subspace.
KIND_WORDING = {
    THE_WORD: "is only the word",
    THE_ANSWER: "is only the answer",
    SHARED: "is shared with another mechanism",
    NONE_OF_THESE: "is not the word, the answer or shared",
    UNDECIDED: "may be the word, the answer or shared",
    NO_EFFECT: "has no clear effect",
}
#: What a task's verdict says of each kind. A task has no other mechanism to share with.
TASK_WORDING = {
    THE_WORD: "The subspace is only the word: swapping that token at layer 0 does much the same.",
    THE_ANSWER: "The subspace is only the answer: swapping the options' own directions does much the same.",
    NONE_OF_THESE: (
        "The subspace is neither the word nor the options' own directions. Where the label is the source's own answer, "
        "it may still hold that answer in other directions, which only a rival hypothesis can rule out."
    ),
    UNDECIDED: "It is open whether the subspace is more than the word or the answer.",
    NO_EFFECT: "The subspace has no clear effect.",
}


class LookAlike(NamedTuple):
    """A control that would pass for a mechanism."""

    kind: str  # of a subspace that does not beat it
    wording: str


#: A subspace is named after the first of these that it does not beat.
LOOK_ALIKES = {
    "word": LookAlike(THE_WORD, "the same token at layer 0"),
    "answer": LookAlike(THE_ANSWER, "the span of the options' own directions"),
    "other_mechanism": LookAlike(SHARED, "another mechanism's subspace"),
}


def name_kind(row: pd.Series) -> str:
    """Give the subspace's `kind`. That is empty where the labels are not the sources' values, as in much of Table 1.

    A look-alike names the subspace as soon as its figure is on the wrong side of the margin. `NONE_OF_THESE` takes
    every whole interval.
    """
    if not _has(row, "specific_subspace"):
        return ""
    no_sample = SampleSize(0, unit="", source="")  # only the figures and verdicts are read
    if beats_in_nats("it", "other_source", row, no_sample).verdict != SUPPORTED:
        return NO_EFFECT

    tests = _test_look_alikes("it", row, no_sample)
    for kind, test in tests:
        if test.difference <= test.margin:
            return kind
    beats_all = all(test.verdict == SUPPORTED for _, test in tests)
    return NONE_OF_THESE if beats_all and _has(row, "specific_answer") else UNDECIDED


def is_a_mechanism(name: str, row: pd.Series, sample: SampleSize) -> list[Test]:
    """Test that a mechanism's subspace has an effect, and is not the word, the answer or shared."""
    subspace = f"{name}'s subspace"
    if not _has(row, "specific_answer"):
        return untestable(
            reason=f"{subspace} was not compared with the options' own directions",
            remedy="Run the study again. If the model's architecture is not listed, give `modules.final_norm`.",
        )
    if not _has(row, "specific_other_mechanism"):
        return untestable(f"{subspace} was not compared with another mechanism's", "Run the study again.")

    has_effect = beats_in_nats(subspace, "other_source", row, sample)
    if has_effect.verdict != SUPPORTED:
        return [has_effect]
    return [test for _, test in _test_look_alikes(subspace, row, sample)]


def _test_look_alikes(subspace: str, row: pd.Series, sample: SampleSize) -> list[tuple[str, Test]]:
    """Make the tests against each look-alike that was run. Each comes with the kind that failing it shows."""
    # A subspace that itself gains little IIA could not lead a look-alike that does nothing.
    can_lead_in_iia = not rests_on_margins(row) and row.advantage_none >= 2 * IIA_MARGIN

    tests = []
    for control, (kind, look_alike) in LOOK_ALIKES.items():
        if not _has(row, f"specific_{control}"):
            continue
        is_kind = f"{subspace} [is not|is] {kind}"
        wording = f"{is_kind} ({look_alike} has [under|over] half of its effect)"
        shortfall = read_estimate(row, f"shortfall_{control}")
        tests.append((kind, judge(wording, row[f"specific_{control}"], row.specific_subspace / 2, shortfall, sample)))
        if can_lead_in_iia:
            wording = f"{is_kind} (it [beats|does not beat] {look_alike} in IIA)"
            lead = read_estimate(row, f"advantage_{control}")
            tests.append((kind, judge(wording, row.iia, row[f"iia_{control}"], lead, sample, margin=IIA_MARGIN)))

    if _has(row, "leak"):
        wording = f"{subspace} [is not|is] {SHARED} (it carries [under|over] half of the other mechanisms' effect)"
        shortfall = read_estimate(row, "shortfall_leak")
        # The margin lets a subspace pass at a layer where the other mechanisms have no effect to carry.
        tests.append((SHARED, judge(wording, row.leak, row.leak_full / 2, shortfall, sample, margin=-NATS)))
    return tests


def _has(row: pd.Series, column: str) -> bool:
    return bool(pd.notna(row.get(column)))


def describe_task_kind(kind: str | None) -> str:
    """Say in a sentence which kind a task's subspace is. An earlier release stored no kind, which gives no sentence."""
    return TASK_WORDING.get(kind or "", "")


def beside_verdict(tests: Sequence[Test], remark: str) -> list[Test]:
    """Add a remark to the sentence of the test that decides a claim, which is the one that a verdict shows."""
    deciding = decide(tests)
    remarked = deciding._replace(sentence=f"{deciding.sentence} {remark}".strip())
    return [remarked if test is deciding else test for test in tests]
