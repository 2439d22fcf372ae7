"""This job finds the heads of each of the pointer's steps on one half of the occupations, and runs them on the other.

It stores what each held-out row gives. `circuit_tables` sums that up.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from pronounlab.engine.sites import HEAD_INPUTS
from pronounlab.engine.widening import in_float32
from pronounlab.experiments.binding.reruns import Passages, PointerPatcher
from pronounlab.experiments.binding.steps import CHOOSING, HELD_OUT, STEPS, TARGETS, plan_steps
from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_frame
from pronounlab.files.resuming import SavedState
from pronounlab.methods.circuit_search import (
    HEAD_COLUMNS,
    Choice,
    CircuitSettings,
    Reference,
    choose,
    list_heads,
    measure,
)
from pronounlab.methods.sampling import generator
from pronounlab.models.adapter import LoadedModel
from pronounlab.progress import note, track
from pronounlab.tasks.pronouns.binding import design
from pronounlab.tasks.pronouns.prompts import Prompt
from pronounlab.tasks.pronouns.templates import Templates

#: These measures have a value for each size of a set.
BY_SIZE = ("sufficiency", "necessity", "random_sufficiency", "random_necessity")


class Traced(NamedTuple):
    """What the job stores. All but `steps` are empty if there is nothing to trace."""

    steps: pd.DataFrame  # the lines of `plan_steps`, with the chosen `size` and its `sufficiency_choosing`
    heads: pd.DataFrame  # each step's members and its strongest other heads, as `list_heads` gives them
    effects: pd.DataFrame  # a line for each step, `measure`, `size` and held-out row, with its `nats`
    attention: pd.DataFrame  # a line for each step, member and held-out row, with the TARGETS and whether it `is_right`


def run(
    job: Job, model: LoadedModel, prompt: Prompt, templates: Templates, rows: int, circuit: CircuitSettings, seed: int
) -> None:
    patched = read_frame(job.input.patched)
    frame = design(templates, int(patched.people.iloc[0]), rows, seed)
    traced = trace_steps(model, prompt, frame, plan_steps(patched, seed), circuit, seed, job.saved_state("circuit"))
    job.write(table=traced.steps, heads=traced.heads, effects=traced.effects, attention=traced.attention)


class _Answers:
    """Keeps what the model has answered to each question, so that a job that starts again asks only the new ones."""

    def __init__(self, state: SavedState | None) -> None:
        self.state = state
        self.arrays = state.load() if state else {}

    def recall(self, question: str, ask: Callable[[], np.ndarray]) -> np.ndarray:
        if question not in self.arrays:
            self.arrays[question] = np.ascontiguousarray(ask())
            if self.state and self.state.due:
                self.state.save(self.arrays)
        return self.arrays[question]


class _RecallingPatcher:
    """A `circuit_search.Patcher` that puts each question to another one only once. `name` tells it from the others."""

    def __init__(self, patcher: PointerPatcher, answers: _Answers, name: str) -> None:
        self.patcher = patcher
        self.answers = answers
        self.name = f"{name} {tuple(patcher.reference)}"
        self.heads = patcher.heads
        self.groups = patcher.groups

    @property
    def effect(self) -> np.ndarray:
        return self.answers.recall(f"{self.name} effect", lambda: self.patcher.effect)

    def patched(self, sets: Sequence[np.ndarray]) -> np.ndarray:
        return self.answers.recall(self._describe("patched", sets), partial(self.patcher.patched, sets))

    def lost(self, sets: Sequence[np.ndarray]) -> np.ndarray:
        return self.answers.recall(self._describe("lost", sets), partial(self.patcher.lost, sets))

    def estimate(self, heads: np.ndarray) -> np.ndarray:
        return self.answers.recall(self._describe("estimate", [heads]), partial(self.patcher.estimate, heads))

    def _describe(self, question: str, sets: Sequence[np.ndarray]) -> str:
        return f"{self.name} {question} {[heads.tolist() for heads in sets]}"


def trace_steps(
    model: LoadedModel,
    prompt: Prompt,
    rows: pd.DataFrame,
    steps: pd.DataFrame,
    settings: CircuitSettings,
    seed: int,
    state: SavedState | None = None,
) -> Traced:
    """Choose and measure the heads of each step that `is_traced`, on the rows of a design."""
    references = {
        name: Reference(int(layer), STEPS[name].vector, STEPS[name].side)
        for name, layer in steps.loc[steps.is_traced, ["step", "layer"]].itertuples(index=False)
    }
    answers = _Answers(state)
    choices = {}
    if references:
        model = in_float32(model)
        choosing_rows = _take_half(rows, CHOOSING, settings.rows, seed)
        choices = _choose_heads(Passages(model, prompt, choosing_rows), references, answers, settings, seed)
    steps = steps.assign(
        size=[choices[name].size if name in choices else 0 for name in steps.step],
        sufficiency_choosing=[choices[name].sufficiency if name in choices else np.nan for name in steps.step],
    )
    if not choices:
        note("  No pointer is shown to move the answer, so there is nothing to trace.")
        nothing = pd.DataFrame({"step": pd.Series(dtype=str)})
        return Traced(steps, nothing, nothing, nothing)

    held_out = Passages(model, prompt, _take_half(rows, HELD_OUT, settings.rows, seed))
    patchers = _open_patchers(held_out, references, answers, "held out")
    effects = [
        _measure_step(name, patchers[name], choice, settings, seed) for name, choice in track(choices.items(), "steps")
    ]
    heads = pd.concat([list_heads(choice).assign(step=name) for name, choice in choices.items()], ignore_index=True)
    attention = _measure_attention(held_out, heads[heads.member], answers)
    return Traced(steps, heads, pd.concat(effects, ignore_index=True), attention)


def _take_half(rows: pd.DataFrame, half: int, most: int | None, seed: int) -> pd.DataFrame:
    """Draw at most so many of a half's rows, and keep their order."""
    half_rows = rows[rows.half == half]
    shuffled = generator(seed, "binding circuit rows").permutation(len(half_rows))
    return half_rows.iloc[np.sort(shuffled[:most])]


def _open_patchers(
    passages: Passages, references: Mapping[str, Reference], answers: _Answers, name: str
) -> dict[str, _RecallingPatcher]:
    """Give each step a patcher. Steps on the same side of the same vector share one."""
    by_reference = {
        reference: _RecallingPatcher(PointerPatcher(passages, reference), answers, name)
        for reference in references.values()
    }
    return {step: by_reference[reference] for step, reference in references.items()}


def _find_candidates(step: str, patcher: _RecallingPatcher) -> np.ndarray:
    return np.flatnonzero(patcher.heads.position.isin(STEPS[step].parts))


def _choose_heads(
    passages: Passages, references: Mapping[str, Reference], answers: _Answers, settings: CircuitSettings, seed: int
) -> dict[str, Choice]:
    """Choose each step's heads. A step is left out if it has none to choose from, or no clear effect on these rows."""
    choices = {}
    for step, patcher in track(_open_patchers(passages, references, answers, "choosing").items(), "steps"):
        candidates = _find_candidates(step, patcher)
        choice = choose(patcher, candidates, settings, seed) if len(candidates) > 0 else None
        if choice is not None:
            choices[step] = choice
    return choices


def _measure_step(
    step: str, patcher: _RecallingPatcher, choice: Choice, settings: CircuitSettings, seed: int
) -> pd.DataFrame:
    """Give a step's lines of `Traced.effects`. A measure that does not depend on a set's size has the chosen one."""
    measured = measure(patcher, choice, settings, seed, curves=False)
    nats = {("effect", choice.size): measured.effect}
    for name, (index, size) in product(BY_SIZE, enumerate(measured.sizes)):
        nats[name, size] = getattr(measured, name)[index]

    candidates = _find_candidates(step, patcher)
    (nats["all_sufficiency", choice.size],) = patcher.patched([candidates])
    (nats["all_necessity", choice.size],) = patcher.lost([candidates])

    passages = patcher.patcher.passages
    if STEPS[step].side == "after":
        members = choice.ranking[: choice.size]
        by_input = patcher.answers.recall(f"{step} inputs", partial(passages.patch_inputs, members))
        for component, effects in zip(HEAD_INPUTS, by_input, strict=True):
            nats[component, choice.size] = effects

    measures = pd.DataFrame(list(nats), columns=["measure", "size"]).assign(step=step)
    lines = measures.merge(passages.rows[["row", "occupation"]], how="cross")
    return lines.assign(nats=np.concatenate(list(nats.values())))


def _measure_attention(passages: Passages, members: pd.DataFrame, answers: _Answers) -> pd.DataFrame:
    """Give `Traced.attention`."""
    attention = answers.recall("attention", partial(passages.attend, members))
    rows = passages.rows[["row", "occupation"]].assign(is_right=answers.recall("is right", passages.answers_right))
    lines = rows.merge(members[["step", *HEAD_COLUMNS]], how="cross")
    return lines.join(pd.DataFrame(attention.reshape(len(lines), -1), columns=TARGETS))
