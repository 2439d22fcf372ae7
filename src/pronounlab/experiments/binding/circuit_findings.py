"""Put one model's circuit of the pointer into the sentences that open the report."""

from collections.abc import Iterator

import pandas as pd

from pronounlab.experiments.binding.steps import STEPS, TARGETS
from pronounlab.experiments.heads.overlap import RARELY
from pronounlab.experiments.words import first_run, in_series
from pronounlab.methods.circuit_search import FOUND, LIKE_RANDOM, NO_EFFECT, NOT_CONFIRMED, NOT_REACHED
from pronounlab.methods.verdicts import Evidence

#: Each step's heading in the report, which says where its heads are and presumes nothing of what they do.
STEP_TITLES = {
    "write": "Into the pointer at the noun",
    "read": "Onwards, before the last token",
    "move": "Into a pointer at the last token",
    "fetch": "Onwards, at the last token",
}
TARGET_WORDS = {
    "own_noun": "A's noun",
    "own_pronoun": "A's pronoun",
    "own_rest": "A's other words",
    "other_noun": "B's noun",
    "other_pronoun": "B's pronoun",
    "other_rest": "B's other words",
    "noun": "the noun asked about",
    "after_noun": "the later words",
    "elsewhere": "elsewhere",
}
NOTHING_TO_TRACE = "No pointer is shown to move the answer, so there is nothing to trace."
DOUBTS = {
    FOUND: "",
    NOT_REACHED: " No set was found that carries {share:.0%}, and this is the best.",
    NOT_CONFIRMED: " So these occupations do not confirm the {share:.0%} that it carried on the others.",
    LIKE_RANDOM: " That is not clearly more than random sets carry.",
}
#: Queries count as a way for the pointer if their whole interval lies above this share, and as none if it lies below.
LEAST_SHARE = 0.1


def list_circuit_findings(tables: Evidence) -> Iterator[str]:
    if "binding_circuit" not in tables:
        return
    steps, remark = first_run(tables["binding_circuit"])
    if (steps.outcome == NO_EFFECT).all():
        yield f"**The pointer's heads{remark}.** {NOTHING_TO_TRACE}"
        return

    def of_step(name: str, step: pd.Series) -> pd.DataFrame:
        table = tables.get(name, pd.DataFrame(columns=["condition", "step"]))
        return table[(table.condition == step.condition) & (table.step == step.step)]

    yield (
        f"**The pointer's heads{remark}** were chosen on half of the occupations, and are measured on {steps.n.max()} "
        "rows of the others. They are written as layer.head. The passage asks about A, and B is the other person."
    )
    for _, step in steps.iterrows():
        sentences = ["There is no clear effect to trace."]
        if step.outcome != NO_EFFECT:
            sentences = [*_describe_set(step), _describe_targets(of_step("binding_heads", step))]
        if step.outcome != NO_EFFECT and STEPS[step.step].side == "after":
            sentences += [_describe_inputs(step), *_describe_attention(of_step("binding_attention", step))]
        sentences += _describe_routes(of_step("binding_routes", step))
        yield f"**{STEP_TITLES[step.step]}.** {' '.join(sentences)}"


def _share(row: pd.Series, column: str) -> str:
    """Write a share with its interval. That of a share of an unclear effect has no bounds."""
    low = row[f"{column}_low"]
    high = row[f"{column}_high"]
    interval = f"{100 * low:z.0f} to {high:z.0%}" if high - low < float("inf") else "no bounds"
    return f"{row[column]:z.0%} ({interval})"


def _describe_set(step: pd.Series) -> Iterator[str]:
    vector = "The noun's" if STEPS[step.step].vector == "noun" else "The last token's"
    count = "1 head carries" if step["size"] == 1 else f"{step['size']} heads carry"
    yield (
        f"{vector} vector in layer {step.layer} has an effect of {step.effect:z.2f} nats, of which {count} "
        f"{_share(step, 'sufficiency')}: {step.members}. Random sets from the same layers carry "
        f"{step.random_sufficiency:z.0%}.{DOUBTS[step.outcome].format(share=step.share)}"
    )
    if step.step == "read":  # The heads of any other step lie on every way to the answer.
        yield f"Without any of the heads at these tokens, {_share(step, 'all_necessity')} of the effect is lost."


def _describe_targets(heads: pd.DataFrame) -> str:
    """Name the two targets that the members attend to most. Heads that have nothing to do attend elsewhere."""
    means = heads[list(TARGETS)].drop(columns="elsewhere").mean().nlargest(2)
    targets = [f"{TARGET_WORDS[str(target)]} ({share:.0%})" for target, share in means.items()]
    return f"The set attends most to {in_series(targets)}."


def _describe_inputs(step: pd.Series) -> str:
    shares = (
        f"With only its queries patched, the set carries {_share(step, 'query')} of the effect, with only its keys "
        f"{_share(step, 'key')}, and with only its values {_share(step, 'value')}."
    )
    if step.query_low > LEAST_SHARE:
        return f"{shares} So it takes the pointer through its queries, and fetches by it from the passage."
    if step.query_high < LEAST_SHARE:
        return f"{shares} So it does not take the pointer through its queries."
    return f"{shares} That leaves open whether it takes the pointer through its queries."


def _describe_attention(attention: pd.DataFrame) -> Iterator[str]:
    if attention.empty:
        return
    by_answers = attention.set_index("answers")
    on_both = by_answers.own_pronoun["all"] + by_answers.other_pronoun["all"]
    parts = [
        f"{_share(row, 'own_share')} on the {answers} answers ({row.n} in all)"
        for answers, row in by_answers.drop("all").iterrows()
    ]
    yield f"The two pronouns get {on_both:.0%} of its attention. Of that, the right one has {in_series(parts)}."


def _describe_routes(routes: pd.DataFrame) -> Iterator[str]:
    if routes.empty:
        return
    if routes.shared.sum() == 0:
        yield f"None is among the top heads of a route ({', '.join(routes.route)})."
        return
    parts = []
    for _, row in routes.iterrows():
        relation = "clearly more than" if row.p < RARELY else "against"
        parts.append(f"{row.shared} of the {row.route} route's ({relation} {row.chance:.1f} by chance)")
    yield f"Of the routes' top heads, the set has {in_series(parts)}."
