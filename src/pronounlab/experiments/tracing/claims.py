"""The verdict on a task's subspace, and the job that gives it."""

from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_frame
from pronounlab.methods.ability import judge_ability
from pronounlab.methods.recovery import find_doubts, holds_variable, text_matters
from pronounlab.methods.verdicts import Claim, Evidence, SampleSize, Test, despite_doubts, given_premises, tabulate


def carried(tables: Evidence) -> list[Test]:
    """Test whether one subspace carries what the task's pairs differ in.

    The premise is that the model does the task. Then the source's text must move the answer, and the subspace must
    hold the variable. A subspace that fails refutes nothing if its training is in doubt, as when the positive control
    fails too.
    """
    ability = tables["task_accuracy"].iloc[0]
    subspace = tables["task_subspace"].iloc[0]
    control = tables["task_control"].iloc[0]
    sample = SampleSize(subspace.n, "test pairs", "their number")

    does_task = judge_ability(ability)
    text_test = text_matters("the task", subspace, sample)
    doubts = find_doubts(subspace, control, "tracing.training")
    subspace_tests = despite_doubts(doubts, holds_variable("the task", subspace, sample))
    return given_premises([does_task], [text_test, *subspace_tests], "Try another wording, or a larger model.")


CLAIMS = {
    "task_subspace": Claim(
        "One subspace carries what the task's pairs differ in",
        carried,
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
