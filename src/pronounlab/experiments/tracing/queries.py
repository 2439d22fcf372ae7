"""A table of pairs as the token ids that the methods take, with a message for each row that a model cannot read.

A row's options always come in one order: the base's answer, the source's, the predictions and then any others. An
answer that comes twice is listed only the first time.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from pronounlab.engine.showing import describe_query
from pronounlab.engine.tokens import Query, TooLong, encode
from pronounlab.errors import InputError, refuse
from pronounlab.experiments.tracing.answer_checks import check_answers, check_position
from pronounlab.methods.hypotheses import ANSWER
from pronounlab.methods.pairs import EncodedPairs, PairTask
from pronounlab.methods.sampling import generator
from pronounlab.methods.sites import LAST
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.pairs.table import PairTable

#: The name of the one variable that a table's pairs differ in.
MECHANISM = "task"


def encode_pairs(
    model: LoadedModel,
    pairs: PairTable,
    position: str | int = LAST,
    options: int | None = None,
    frame: pd.DataFrame | None = None,
) -> tuple[list[Query], list[Query]]:
    """Give the bases' queries and the sources', as `encode_sides` does."""
    queries = encode_sides(model, pairs, position, options, frame, sides=("base", "source"))
    return queries["base"], queries["source"]


def encode_sides(
    model: LoadedModel,
    pairs: PairTable,
    position: str | int = LAST,
    options: int | None = None,
    frame: pd.DataFrame | None = None,
    sides: Sequence[str] = (),
) -> dict[str, list[Query]]:
    """Give the queries of these `sides`, or of all, each with its site at `position`, a name or a token's index.

    They have all their options, or the first so many. A `frame` stands in for the table's rows.
    """
    if frame is None:
        frame = pairs.frame
    if options is None:
        options = count_options(pairs)
    if isinstance(position, str) and position not in pairs.positions:
        raise InputError(
            f"{pairs.name}: there is no position {position!r}. Add a column at_{position}, or use one of: "
            f"{', '.join(pairs.positions)}."
        )

    # Without the name of a span of the text, a query's site is its last token.
    span = position if isinstance(position, str) and position != LAST else None
    queries = _encode_unchecked(model, pairs, frame, sides or pairs.sides, options, span)
    check_answers(model, pairs, frame, queries)
    if span is not None:
        for side, side_queries in queries.items():
            check_position(model, pairs, frame, side, side_queries, span)
    if isinstance(position, str):
        return queries
    _check_index(pairs, frame, queries, position)
    return {side: [query._replace(site=position) for query in queries[side]] for side in queries}


def _encode_unchecked(
    model: LoadedModel, pairs: PairTable, frame: pd.DataFrame, sides: Sequence[str], options: int, span: str | None
) -> dict[str, list[Query]]:
    """Encode these sides, and refuse in one message all prompts that are too long for the model."""
    queries = {}
    problems = []
    for side in sides:
        try:
            queries[side] = encode(model, pairs.ask(frame, side, options), span)
        except TooLong as error:
            for row, length in error.lengths.items():
                problems.append(
                    f"{frame.place.iloc[row]}: the {side} needs {length} tokens, and {model.name} reads at most "
                    f"{model.context}. Shorten it."
                )
    refuse(pairs.name, problems)
    return queries


def _check_index(pairs: PairTable, frame: pd.DataFrame, queries: Mapping[str, list[Query]], index: int) -> None:
    """Refuse each row of which some prompt has no token with this index."""
    problems = []
    for place, *row_queries in zip(frame.place, *queries.values(), strict=True):
        shortest = min(len(query.context) for query in row_queries)
        if not 0 <= index < shortest:
            problems.append(f"{place}: there is no token {index}. Choose another.")
    refuse(pairs.name, problems)


def describe_first_pair(model: LoadedModel, pairs: PairTable) -> str:
    """Show the tokens of the first base and its answers."""
    bases, _ = encode_pairs(model, pairs)
    return describe_query(model, bases[0], f"the base in {pairs.frame.place.iloc[0]}")


def count_options(pairs: PairTable) -> int:
    """Count the options of the row that has the most."""
    return int(pairs.frame.options.map(len).max())


def count_predicted(pairs: PairTable) -> int:
    """Count the first options, which hold the base's answer and every prediction. Patching needs no others."""
    return 1 + int(max(indices.max() for indices in pairs.index_predictions().values()))


def pair_task(model: LoadedModel, pairs: PairTable, position: str | int) -> PairTask:
    """Tell the methods that find subspaces how to run these pairs at a position.

    The options are named by their numbers, since each row may have different words.
    """

    def encode_rows(frame: pd.DataFrame) -> EncodedPairs:
        bases, sources = encode_pairs(model, pairs, position, frame=frame)
        return EncodedPairs(bases, sources, np.arange(len(frame)))

    def variable_values(frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        return np.full(len(frame), _name_option(0)), frame.label.to_numpy()

    options = [_name_option(index) for index in range(count_options(pairs))]
    return PairTask(options, encode_rows, variable_values, cluster="group")


def _name_option(index: int) -> str:
    return f"option_{index + 1}"


def for_subspaces(pairs: PairTable, seed: int, hypothesis: str = ANSWER) -> pd.DataFrame:
    """Give the table's rows with the columns that a subspace and its controls need.

    The `label` is the hypothesis's prediction. `hit_majority` marks the rows that always giving the commonest such
    answer would get right. `other_source` is a prompt whose patch should not bring the label about.
    """
    predicted = pairs.predictions[hypothesis]
    other_sources = _choose_other_sources(pairs, hypothesis, seed)
    return pairs.frame.assign(
        mechanism=MECHANISM,
        label=[_name_option(index) for index in pairs.index_predictions()[hypothesis]],
        hit_majority=predicted == predicted.mode()[0],
        other_source=other_sources.text.to_numpy(),
        other_source_spans=other_sources.spans.to_numpy(),
    )


def _choose_other_sources(pairs: PairTable, hypothesis: str, seed: int) -> pd.DataFrame:
    """Give each row its control, or failing that another prompt that is known to lack the source's value.

    A prompt's answer is known, but not its value of any other variable. So for a named hypothesis, only the base is
    left, whose patch changes nothing.
    """
    if "control" in pairs.sides:
        return _list_prompts(pairs.frame, "control")
    if hypothesis != ANSWER:
        return _list_prompts(pairs.frame, "base")
    return _draw_other_sources(pairs, generator(seed, "other sources"))


def _draw_other_sources(pairs: PairTable, rng: np.random.Generator) -> pd.DataFrame:
    """Draw for each row one of the table's bases and sources whose answer is another of that row's options.

    A source that has no answer is never drawn. It takes the base's cue away, just as the row's own source does.
    """
    frame = pairs.frame
    answered = frame[pairs.source_has_answer]
    prompts = pd.concat([_list_prompts(frame, "base"), _list_prompts(answered, "source")])
    prompts_by_answer = prompts.groupby(np.concatenate([frame.base_answer, answered.source_answer])).indices
    drawn = []
    for (base_answer, *others), label in zip(frame.options, frame.source_answer, strict=True):
        # Any option but the label will do, and a third one shows more than the base's answer.
        candidates = [option for option in others if option != label and option in prompts_by_answer]
        if not candidates:
            candidates = [base_answer]
        answer = rng.choice(candidates)
        drawn.append(rng.choice(prompts_by_answer[answer]))
    return prompts.iloc[drawn]


def _list_prompts(frame: pd.DataFrame, side: str) -> pd.DataFrame:
    """Give one side's prompts, with the columns `text` and `spans`."""
    return frame[[side, f"{side}_spans"]].set_axis(["text", "spans"], axis=1)
