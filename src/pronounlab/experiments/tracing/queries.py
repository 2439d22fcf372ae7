"""A table of pairs as queries, with a message for each row that a model cannot take."""

from functools import partial

import numpy as np
import pandas as pd

from pronounlab.engine.showing import describe_query
from pronounlab.engine.tokens import Query, TooLong, encode
from pronounlab.errors import InputError, refuse
from pronounlab.experiments.tracing.answer_checks import check_answers, check_position
from pronounlab.methods.pairs import Encoded, PairTask
from pronounlab.methods.sampling import generator
from pronounlab.methods.sites import EACH, LAST, Component
from pronounlab.methods.tracing import LocatedPairs
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.pairs.table import PairTable

MECHANISM = "task"  # the one variable that a table's pairs differ in


def encode_pairs(
    model: LoadedModel,
    pairs: PairTable,
    position: str | int = LAST,
    options: int | None = None,
    frame: pd.DataFrame | None = None,
) -> tuple[list[Query], list[Query]]:
    """The bases and the sources, with all their options or the first so many. `frame` replaces the table's rows."""
    frame = pairs.frame if frame is None else frame
    options = options or count_options(pairs)
    if isinstance(position, str) and position not in pairs.positions:
        raise InputError(
            f"{pairs.name}: there is no position {position!r}. Add a column at_{position}, or use one of: "
            f"{', '.join(pairs.positions)}."
        )
    named = position if isinstance(position, str) and position != LAST else None
    sides = []
    problems = []
    for side in ("base", "source"):
        try:
            sides.append(encode(model, pairs.ask(frame, side, options), named))
        except TooLong as error:
            problems += [
                f"{frame.place.iloc[row]}: the {side} needs {length} tokens, and {model.name} reads at most "
                f"{model.context}. Shorten it."
                for row, length in error.lengths.items()
            ]
    refuse(pairs.name, problems)
    check_answers(model, pairs, frame, sides[0], sides[1])
    if named is not None:
        check_position(model, pairs, frame, "base", sides[0], named)
        check_position(model, pairs, frame, "source", sides[1], named)
    if not isinstance(position, str):
        lengths = np.min([[len(query.context) for query in side] for side in sides], axis=0)
        refuse(
            pairs.name,
            [
                f"{place}: there is no token {position}. Choose another."
                for place in frame.place[(lengths <= position) | (position < 0)]
            ],
        )
        sides = [[query._replace(site=position) for query in side] for side in sides]
    return sides[0], sides[1]


def describe_first_pair(model: LoadedModel, pairs: PairTable) -> str:
    """Show the tokens of the first base and its answers."""
    bases, _ = encode_pairs(model, pairs)
    return describe_query(model, bases[0], f"the base in {pairs.frame.place.iloc[0]}")


def count_options(pairs: PairTable) -> int:
    return int(pairs.frame.options.map(len).max())


def locate(model: LoadedModel, pairs: PairTable, component: Component, position: str | int) -> LocatedPairs:
    bases, sources = encode_pairs(model, pairs, LAST if position == EACH else position, options=2)
    if position == EACH or component == "attention_weights":
        why = "`each` needs as many in both" if position == EACH else "attention weights need as many in both"
        refuse(
            pairs.name,
            [
                f"{place}: the base has {base.site + 1} tokens and the source {source.site + 1}, but {why}. Reword "
                "one, or name a position by its text."
                for place, base, source in zip(pairs.frame.place, bases, sources, strict=True)
                if base.site != source.site
            ],
        )
    if position != EACH:
        return LocatedPairs(bases, sources, np.arange(len(bases)))
    every = [[query._replace(site=at) for query in side for at in range(query.site + 1)] for side in (bases, sources)]
    return LocatedPairs(every[0], every[1], np.repeat(np.arange(len(bases)), [base.site + 1 for base in bases]))


def pair_task(model: LoadedModel, pairs: PairTable, position: str | int) -> PairTask:
    """A row's options go by their roles, since each row may have its own."""
    options = ["base_answer", "source_answer", *(f"option_{n + 1}" for n in range(2, count_options(pairs)))]

    def values(frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        return np.full(len(frame), options[0]), np.full(len(frame), options[1])

    return PairTask(options, partial(_encode, model, pairs, position), values, "group")


def for_subspaces(pairs: PairTable, seed: int) -> pd.DataFrame:
    """With a label and another source: that of a row with another answer, if it can be one of the same options."""
    frame, rng = pairs.frame, generator(seed, "other sources")
    texts = pd.concat(
        frame[[side, f"{side}_spans", f"{side}_answer"]].set_axis(["text", "spans", "answer"], axis=1)
        for side in ("base", "source")
    )
    by_answer, others = texts.groupby("answer").indices, []
    for base_answer, _, *rest in frame.options:
        # Any option but the label will do, and a third one shows more than the base's own.
        pool = by_answer[rng.choice([answer for answer in rest if answer in by_answer] or [base_answer])]
        others.append(rng.choice(pool))
    return frame.assign(
        mechanism=MECHANISM,
        label="source_answer",
        hit_majority=frame.source_answer == frame.source_answer.mode()[0],
        other_source=texts.text.to_numpy()[others],
        other_source_spans=texts.spans.to_numpy()[others],
    )


def _encode(model: LoadedModel, pairs: PairTable, position: str | int, frame: pd.DataFrame) -> Encoded:
    return Encoded(*encode_pairs(model, pairs, position, frame=frame), np.arange(len(frame)))
