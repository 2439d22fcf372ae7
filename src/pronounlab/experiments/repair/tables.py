"""The job that sets every method of repair beside the unrepaired model: what it gains, and what it costs."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from pronounlab.experiments.job import Job
from pronounlab.experiments.repair.choosing import choose, in_both
from pronounlab.experiments.repair.settings import ADAPTERS, METHODS, UNREPAIRED
from pronounlab.files.artifacts import read_frame, read_metadata
from pronounlab.methods.intervals import Bootstrap
from pronounlab.tasks.pronouns.groups import groups

#: A table for each method, and one for the unrepaired model.
ByMethod = Mapping[str, pd.DataFrame]


def run(job: Job, max_perplexity_change: float, seed: int) -> None:
    """Write the table of costs, and that of gains with each method's change in perplexity beside them."""
    answers = _read_by_method(job.input.answers)
    texts = _read_by_method(job.input.texts)
    candidates = _read_by_method(job.input.tried)

    costs = tabulate_costs(texts, candidates, max_perplexity_change, seed)
    costs = costs.assign(layers=[_adapted_layers(path) for path in job.input.tried])
    main_costs = costs[["method", "exported", *costs.filter(regex="^perplexity_change")]]
    gains = tabulate_gains(answers, seed)
    job.write(table=gains.merge(main_costs, on="method"), costs=costs)


def tabulate_gains(answers: ByMethod, seed: int) -> pd.DataFrame:
    """Score each method on each group of the test instances. The intervals resample occupations.

    `both` is the share that is right in both orders of the sentences. `gain`, `over_instruction` and
    `over_unguided` are paired differences in it.
    """
    rows = []
    for group, instances in _groups(answers[UNREPAIRED]):
        bootstrap = Bootstrap(answers[UNREPAIRED].occupation[instances], seed)
        in_group = {method: table.loc[instances] for method, table in answers.items()}
        right = {method: in_both(table) for method, table in in_group.items()}
        for method in answers:
            row = {"method": method, **group, **bootstrap.share(right[method]).named("both")}
            for column, rival in _rivals(method).items():
                row |= bootstrap.difference(right[method], right[rival]).named(column)
            rows.append(row | _describe_answers(in_group[method]))

    fullest_row = max(rows, key=len)  # which has every column, in its place
    return pd.DataFrame(rows)[list(fullest_row)]


def tabulate_costs(texts: ByMethod, candidates: ByMethod, max_perplexity_change: float, seed: int) -> pd.DataFrame:
    """Give each method's chosen candidate and its cost on the test paragraphs, and mark the adapter to export.

    That adapter is chosen on the validation, as a strength is.
    """
    rows = []
    for method, text in texts.items():
        tried = candidates[method]
        chosen = tried[tried.chosen].iloc[0]
        rows.append(
            {
                "method": method,
                "strength": chosen.strength,
                "instruction": chosen.instruction,
                "validation_both": chosen.both,
                "validation_perplexity_change": chosen.perplexity_change,
                **_cost_on_text(text, seed),
            }
        )
    table = pd.DataFrame(rows)

    adapters = table[table.method.isin(ADAPTERS)]
    on_validation = pd.DataFrame(
        {"both": adapters.validation_both, "perplexity_change": adapters.validation_perplexity_change}
    )
    return table.assign(exported=table.index == choose(on_validation, max_perplexity_change))


def _cost_on_text(text: pd.DataFrame, seed: int) -> dict[str, object]:
    """Turn the paragraphs' sums into costs per token. The intervals resample paragraphs.

    perplexity = exp(loss / tokens)
    perplexity_change = perplexity / the unrepaired model's perplexity - 1
    """
    bootstrap = Bootstrap(text.paragraph, seed)
    # Each is [1 + resamples], with the sum over the sample itself at index 0.
    tokens, loss, unrepaired_loss, kl = bootstrap.sum(text[["tokens", "loss", "unrepaired_loss", "kl"]]).T
    perplexity_change = np.expm1((loss - unrepaired_loss) / tokens)
    return {
        "tokens": int(tokens[0]),
        "perplexity": np.exp(loss[0] / tokens[0]),
        **bootstrap.estimate(perplexity_change).named("perplexity_change"),
        **bootstrap.estimate(kl / tokens).named("kl"),
    }


def _rivals(method: str) -> dict[str, str]:
    """Name the methods whose result is subtracted from this one's, by the column of each difference."""
    rivals = {}
    if method != UNREPAIRED:
        rivals["gain"] = UNREPAIRED
    if method not in (UNREPAIRED, "instruction"):
        rivals["over_instruction"] = "instruction"
    if method == "guided":
        rivals["over_unguided"] = "unguided"
    return rivals


def _describe_answers(answers: pd.DataFrame) -> dict[str, object]:
    """Give the accuracy in each order alone, and the share of all answers that have no pronoun."""
    return {
        "introduction_first": (answers.far == answers.g).mean(),
        "introduction_last": (answers.near == answers.g).mean(),
        "no_pronoun": np.mean([answers.far == "", answers.near == ""]),
    }


def _groups(answers: pd.DataFrame) -> Iterator[tuple[dict[str, object], pd.Index]]:
    """Yield the columns that name each group of answers, with the index of its rows.

    For each test set, measure and number of distractors there is a group of all answers, one for each right
    pronoun, and one for each case.
    """
    for (test_set, measure), rows in answers.groupby(["test_set", "measure"], sort=False):
        pronouns = sorted(set(rows.g))
        for columns, members in groups(rows, pronouns):
            yield {"test_set": test_set, "measure": measure, **columns}, members.index


def _read_by_method(paths: Sequence[Path]) -> ByMethod:
    methods = (UNREPAIRED, *METHODS)
    return {method: read_frame(path) for method, path in zip(methods, paths, strict=True)}


def _adapted_layers(path: Path) -> str:
    """Spell out the layers of an adapter, from any file of its job. Other methods have none."""
    layers = read_metadata(path).get("layers", [])
    return " ".join(map(str, layers))
