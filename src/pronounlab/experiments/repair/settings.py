"""The config keys of the repair, and the names of its methods and test sets."""

from collections.abc import Sequence
from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, Field, NonNegativeFloat, PositiveFloat

from pronounlab.settings import Count, Distinct, Distractors, Settings, Share

UNREPAIRED = "none"
ADAPTERS = ("guided", "unguided")
Method = Literal["instruction", "constant", "heads", "guided", "unguided"]
METHODS = get_args(Method)

# The test sets.
HELD_OUT = "held out"
OTHER = "other templates"
UNSEEN = "unseen pronouns"
UNSEEN_DISTRACTOR = "unseen distractor"
DECLARED = "declared pronouns"

#: It becomes part of a prompt's template, in which braces would mark a field.
Instruction = Annotated[str, Field(min_length=1, pattern="^[^{}]*$")]


def trial_name(method: str, repeat: int) -> str:
    """Name one run of a method, which is a trial. An adapter's repeats are `guided`, `guided-2`, `guided-3`."""
    return method if repeat == 1 else f"{method}-{repeat}"


def read_trial_name(trial: str) -> tuple[str, int]:
    """Return a trial's method, and which of its repeats it is, from 1."""
    method, _, repeat = trial.partition("-")
    return method, int(repeat or 1)


def _check_has_adapter(methods: Sequence[str]) -> Sequence[str]:
    if set(methods).isdisjoint(ADAPTERS):
        raise ValueError("the repair exports an adapter. List `guided` or `unguided`")
    return methods


class RepairSample(Settings):
    """How many instances of which kinds are drawn."""

    rows: Count  # contexts for training
    named_share: Share  # of those contexts
    neopronoun_share: Share  # of their people
    validation_rows: Count
    test_rows: Count  # with one distractor
    extra_rows: Count  # for each other number of distractors, for unseen and declared pronouns, and for generated text
    distractors: Distractors
    unseen_pronouns: Annotated[list[str], Distinct]


class RepairTraining(Settings):
    """How each method is trained, and what it is chosen among."""

    instructions: Annotated[list[Instruction], Field(min_length=1), Distinct]
    heads: Count  # that are scaled
    layers: Count  # of an adapter
    rank: Count  # of an adapter
    examples_per_step: Count
    learning_rate: PositiveFloat  # of an adapter
    scalar_learning_rate: PositiveFloat  # of offsets and of heads' scales
    writing_weight: NonNegativeFloat  # of writing the pronoun and the next word, in the loss
    text_weight: NonNegativeFloat  # of the KL divergence on ordinary text, in the loss
    measured_paragraphs: Count  # the most of ordinary text that the validation has, and that the test has
    strengths: Annotated[list[PositiveFloat], Field(min_length=1), Distinct]
    max_perplexity_change: NonNegativeFloat


class Repair(RepairSample, RepairTraining):
    """All keys under `repair`. Those that are added here change no trial's training."""

    methods: Annotated[list[Method], Distinct, AfterValidator(_check_has_adapter)]
    seeds: Count  # how often each adapter is trained
    binding_rows: Count  # on which the pointer is traced, for `guided`
    other_templates: str | None
    text: str

    @property
    def adapter_trials(self) -> list[str]:
        """The name of each adapter that is trained."""
        methods = [method for method in ADAPTERS if method in self.methods]
        return [trial_name(method, repeat) for method in methods for repeat in range(1, self.seeds + 1)]

    @property
    def trials(self) -> list[str]:
        """The names of all trials: the unrepaired model, each method that is no adapter, and each adapter."""
        run_once = [method for method in METHODS if method in self.methods and method not in ADAPTERS]
        return [UNREPAIRED, *run_once, *self.adapter_trials]


class Keys(Settings):
    """The key that this experiment adds under `fidelity`."""

    repair: Repair
