"""The verdict on a task's subspace, and the job that gives it."""

import pandas as pd

from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_frame
from pronounlab.methods.ability import judge_ability
from pronounlab.methods.hypotheses import ANSWER
from pronounlab.methods.kinds import beside_verdict, describe_task_kind
from pronounlab.methods.recovery import NATS, find_doubts, holds_variable, text_matters
from pronounlab.methods.verdicts import (
    Claim,
    Evidence,
    SampleSize,
    Test,
    above,
    despite_doubts,
    given_premises,
    read_estimate,
    tabulate,
)


def task_subspace(tables: Evidence) -> list[Test]:
    """Test whether one subspace carries what the task's pairs differ in.

    The premise is that the model does the task. Then the variable must move the answer, and the subspace must
    hold the variable. A subspace that fails refutes nothing if its training is in doubt, as when the positive control
    fails too.
    """
    ability = tables["task_accuracy"].iloc[0]
    subspace = tables["task_subspace"].iloc[0]
    control = tables["task_control"].iloc[0]
    sample = SampleSize(subspace.n, "test pairs", "their number")

    does_task = judge_ability(ability)
    variable_tests = _variable_matters(subspace, sample)
    doubts = find_doubts(subspace, control, "tracing.training")
    subspace_tests = despite_doubts(doubts, holds_variable("the task", subspace, sample))
    tests = beside_verdict([*variable_tests, *subspace_tests], describe_task_kind(subspace.get("kind")))
    return given_premises([does_task], tests, "Try another wording, or a larger model.")


def _variable_matters(subspace: pd.Series, sample: SampleSize) -> list[Test]:
    """Give the tests, in which no training has a part, that the variable moves the answer.

    A named hypothesis may predict an answer that the source's own text does not give, so that text is not tested.
    With a control, the source's whole vector must beat the control's. Otherwise training could turn a difference
    between them, which the model never reads, into an effect.
    """
    hypothesis = subspace.get("hypothesis", ANSWER)
    tests = []
    if hypothesis == ANSWER:
        tests.append(text_matters("the task", subspace, sample))
    if "effect_full_over_control" in subspace:
        wording = (
            f"the source's whole vector at layer {subspace.layer:.0f} [moves|does not move] the answer {NATS} nats "
            "further towards the prediction than the control's does"
        )
        tests.append(above(wording, read_estimate(subspace, "effect_full_over_control"), NATS, sample))
    return tests


CLAIMS = {
    "task_subspace": Claim(
        sentence="One subspace carries what the task's pairs differ in",
        rule=task_subspace,
        needs=["task_subspace"],
    ),
}


def run_judging(job: Job) -> None:
    """Write each claim's verdict, and the tests that it rests on. Every input but the checkpoint is a table."""
    inputs = vars(job.input)
    tables = {name: read_frame(path) for name, path in inputs.items() if name != "checkpoint"}
    tests_by_claim = {name: claim.rule(tables) for name, claim in CLAIMS.items()}
    claims, tests = tabulate(tests_by_claim)
    job.write(claims=claims, tests=tests)
