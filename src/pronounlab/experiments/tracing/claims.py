"""The verdict on a task's subspace."""

from pronounlab.methods.ability import judge_ability
from pronounlab.methods.recovery import find_doubts, holds_variable, text_matters
from pronounlab.methods.verdicts import Claim, Evidence, SampleSize, Test, despite, given


def carried(tables: Evidence) -> list[Test]:
    able = judge_ability(tables["task_accuracy"].iloc[0])
    row = tables["task_subspace"].iloc[0]
    sample = SampleSize(row.n, "test pairs", "their number")
    doubts = find_doubts(row, tables["task_control"].iloc[0], "tracing.training")
    tests = [text_matters("the task", row, sample), *despite(doubts, holds_variable("the task", row, sample))]
    return given([able], tests, "Try another wording, or a larger model.")


CLAIMS = {"task_subspace": Claim("One subspace carries what the task's pairs differ in", carried, ["task_subspace"])}
