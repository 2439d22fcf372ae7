"""Name the four steps in which the pointer's circuit is sought, and say at which layers a model has them.

A step starts from the patch of one whole vector, whose effect is that of `order`. It asks which heads put that effect
into the vector (`before`), or which carry it on to the answer (`after`). The heads of any step may carry none of it.
"""

from typing import Any, NamedTuple

import pandas as pd

from pronounlab.experiments.binding.effects import POSITIONS, at_chosen_sites, hypothesis_effects
from pronounlab.methods.circuit_search import Side, estimate_effect
from pronounlab.methods.recovery import NATS
from pronounlab.tasks.pronouns.binding import HALVES

#: The parts of a prompt from the task sentence's noun on, in the order of the text. `between` may have no token.
PARTS = ("noun", "between", "last")
#: The half of the occupations on which layers and heads are chosen, and the half on which they are measured.
CHOOSING, HELD_OUT = HALVES
#: What a head can attend to: pieces of A's introduction (own) and of B's (other), the task sentence's noun, the tokens
#: after that, and all others.
TARGETS = (
    "own_noun",
    "own_pronoun",
    "own_rest",
    "other_noun",
    "other_pronoun",
    "other_rest",
    "noun",
    "after_noun",
    "elsewhere",
)


class Step(NamedTuple):
    vector: str  # the position of the vector that is patched
    side: Side
    parts: tuple[str, ...]  # where its heads are


STEPS = {
    "write": Step("noun", "before", parts=("noun",)),
    "read": Step("noun", "after", parts=("noun", "between")),
    "move": Step("last", "before", parts=("last",)),
    "fetch": Step("noun", "after", parts=("last",)),
}


def plan_steps(patched: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Give each `step` the `layer` of its vector, and say whether it `is_traced`, from the stage's patched answers.

    The layer is the one that the half CHOOSING prefers. `vector_effect` is the stage's own measure at the vector's
    position, in which no row has chosen its layer. A step is traced only if that interval lies above NATS, both at the
    noun and at its own vector.
    """
    effects = hypothesis_effects(patched, "order")
    by_position: dict[str, dict[str, Any]] = {}
    for position in POSITIONS:
        rows = at_chosen_sites(effects[effects.position == position])
        effect = estimate_effect(rows.effect.to_numpy(), rows.occupation.to_numpy(), seed)
        layer = rows.layer[rows.half == HELD_OUT].iloc[0]
        by_position[position] = {"layer": layer, **effect.named("vector_effect")}

    steps = pd.DataFrame({"step": name, **by_position[step.vector]} for name, step in STEPS.items())
    has_pointer = by_position["noun"]["vector_effect_low"] > NATS
    return steps.assign(is_traced=has_pointer & (steps.vector_effect_low > NATS))
