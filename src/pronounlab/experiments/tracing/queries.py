"""A table of pairs as the token ids that the methods take, with a message for each row that a model cannot read.

A row's options always come in one order: the base's answer, the source's answer, and then any others.
"""

import numpy as np
import pandas as pd

from pronounlab.engine.showing import describe_query
from pronounlab.engine.tokens import Query, TooLong, encode
from pronounlab.errors import InputError, refuse
from pronounlab.experiments.tracing.answer_checks import check_answers, check_position
from pronounlab.methods.pairs import EncodedPairs, PairTask
from pronounlab.methods.sampling import generator
from pronounlab.methods.sites import EACH, LAST, Component
from pronounlab.methods.tracing import LocatedPairs
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.pairs.table import PairTable

#: The name of the one variable that a table's pairs differ in.
MECHANISM = "task"
#: The number of options that leaves just the base's answer and the source's.
ANSWERS_ONLY = 2


def encode_pairs(
    model: LoadedModel,
    pairs: PairTable,
    position: str | int = LAST,
    options: int | None = None,
    frame: pd.DataFrame | None = None,
) -> tuple[list[Query], list[Query]]:
    """Give the bases' queries and the sources', each with its site at `position`, a name or a token's index.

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
    bases, sources = _encode_sides(model, pairs, frame, options, span)
    check_answers(model, pairs, frame, bases, sources)
    if span is not None:
        check_position(model, pairs, frame, "base", bases, span)
        check_position(model, pairs, frame, "source", sources, span)
    if not isinstance(position, str):
        _check_index(pairs, frame, bases, sources, position)
        bases = [base._replace(site=position) for base in bases]
        sources = [source._replace(site=position) for source in sources]
    return bases, sources


def _encode_sides(
    model: LoadedModel, pairs: PairTable, frame: pd.DataFrame, options: int, span: str | None
) -> tuple[list[Query], list[Query]]:
    """Encode the bases and the sources, and refuse in one message all that are too long for the model."""
    queries = {}
    problems = []
    for side in ("base", "source"):
        try:
            queries[side] = encode(model, pairs.ask(frame, side, options), span)
        except TooLong as error:
            for row, length in error.lengths.items():
                problems.append(
                    f"{frame.place.iloc[row]}: the {side} needs {length} tokens, and {model.name} reads at most "
                    f"{model.context}. Shorten it."
                )
    refuse(pairs.name, problems)
    return queries["base"], queries["source"]


def _check_index(pairs: PairTable, frame: pd.DataFrame, bases: list[Query], sources: list[Query], index: int) -> None:
    """Refuse each row whose base or source has no token with this index."""
    problems = []
    for place, base, source in zip(frame.place, bases, sources, strict=True):
        shorter = min(len(base.context), len(source.context))
        if not 0 <= index < shorter:
            problems.append(f"{place}: there is no token {index}. Choose another.")
    refuse(pairs.name, problems)


def describe_first_pair(model: LoadedModel, pairs: PairTable) -> str:
    """Show the tokens of the first base and its answers."""
    bases, _ = encode_pairs(model, pairs)
    return describe_query(model, bases[0], f"the base in {pairs.frame.place.iloc[0]}")


def count_options(pairs: PairTable) -> int:
    """Count the options of the row that has the most."""
    return int(pairs.frame.options.map(len).max())


def locate(model: LoadedModel, pairs: PairTable, component: Component, position: str | int) -> LocatedPairs:
    """Give the queries that patch a component at a position: one for each pair, or under `each` for each token."""
    if position != EACH:
        bases, sources = encode_pairs(model, pairs, position, options=ANSWERS_ONLY)
        if component == "attention_weights":
            _check_same_sites(pairs, bases, sources, "attention weights need as many in both")
        return LocatedPairs(bases, sources, np.arange(len(bases)))

    bases, sources = encode_pairs(model, pairs, LAST, options=ANSWERS_ONLY)
    _check_same_sites(pairs, bases, sources, "`each` needs as many in both")
    token_counts = [base.site + 1 for base in bases]
    pair_numbers = np.repeat(np.arange(len(bases)), token_counts)
    return LocatedPairs(_at_each_token(bases), _at_each_token(sources), pair_numbers)


def _check_same_sites(pairs: PairTable, bases: list[Query], sources: list[Query], reason: str) -> None:
    """Refuse each pair whose base and source have different numbers of tokens up to their sites."""
    problems = []
    for place, base, source in zip(pairs.frame.place, bases, sources, strict=True):
        if base.site != source.site:
            problems.append(
                f"{place}: the base has {base.site + 1} tokens and the source {source.site + 1}, but {reason}. Reword "
                "one, or name a position by its text."
            )
    refuse(pairs.name, problems)


def _at_each_token(queries: list[Query]) -> list[Query]:
    """Repeat each query, with its site at each token from the first up to its present site."""
    repeated = []
    for query in queries:
        repeated += [query._replace(site=index) for index in range(query.site + 1)]
    return repeated


def pair_task(model: LoadedModel, pairs: PairTable, position: str | int) -> PairTask:
    """Tell the methods that find subspaces how to run these pairs at a position.

    The options are named by their roles, since each row may have different words.
    """
    further_options = [f"option_{number}" for number in range(ANSWERS_ONLY + 1, count_options(pairs) + 1)]

    def encode_rows(frame: pd.DataFrame) -> EncodedPairs:
        bases, sources = encode_pairs(model, pairs, position, frame=frame)
        return EncodedPairs(bases, sources, np.arange(len(frame)))

    def variable_values(frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        return np.full(len(frame), "base_answer"), np.full(len(frame), "source_answer")

    options = ["base_answer", "source_answer", *further_options]
    return PairTask(options, encode_rows, variable_values, cluster="group")


def for_subspaces(pairs: PairTable, seed: int) -> pd.DataFrame:
    """Give the table's rows with the columns that a subspace and its controls need.

    The `label` is always the source's answer. `hit_majority` marks the rows that always giving the commonest such
    answer would get right. `other_source` is a prompt whose answer is not the label.
    """
    frame = pairs.frame
    other_sources = _draw_other_sources(frame, generator(seed, "other sources"))
    commonest_answer = frame.source_answer.mode()[0]
    return frame.assign(
        mechanism=MECHANISM,
        label="source_answer",
        hit_majority=frame.source_answer == commonest_answer,
        other_source=other_sources.text.to_numpy(),
        other_source_spans=other_sources.spans.to_numpy(),
    )


def _draw_other_sources(frame: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Draw for each row one of the table's bases and sources whose answer is another of that row's options."""
    prompts = pd.concat([_list_prompts(frame, "base"), _list_prompts(frame, "source")])
    prompts_by_answer = prompts.groupby("answer").indices
    drawn = []
    for base_answer, _source_answer, *further_options in frame.options:
        # Any option but the label will do, and a third one shows more than the base's answer.
        candidates = [option for option in further_options if option in prompts_by_answer]
        if not candidates:
            candidates = [base_answer]
        answer = rng.choice(candidates)
        drawn.append(rng.choice(prompts_by_answer[answer]))
    return prompts.iloc[drawn]


def _list_prompts(frame: pd.DataFrame, side: str) -> pd.DataFrame:
    """Give the bases or the sources, with the columns `text`, `spans` and `answer`."""
    columns = frame[[side, f"{side}_spans", f"{side}_answer"]]
    return columns.set_axis(["text", "spans", "answer"], axis=1)
