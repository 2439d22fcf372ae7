"""Every method beside the unrepaired model: what it gains, and what it costs."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from pronounlab.experiments.job import Job
from pronounlab.experiments.repair.choosing import choose, in_both
from pronounlab.experiments.repair.settings import ADAPTERS, METHODS, UNREPAIRED
from pronounlab.files.artifacts import read_frame, read_metadata
from pronounlab.methods.intervals import Bootstrap
from pronounlab.tasks.pronouns.groups import groups

Parts = Mapping[str, pd.DataFrame]  # by method
#: Paired differences: the column, and the method that is subtracted.
RIVALS = {"gain": UNREPAIRED, "over_instruction": "instruction", "over_unguided": "unguided"}


def run(job: Job, max_perplexity_change: float, seed: int) -> None:
    answers, texts, tried = (
        dict(zip((UNREPAIRED, *METHODS), map(read_frame, paths), strict=True))
        for paths in (job.input.answers, job.input.texts, job.input.tried)
    )
    layers = [" ".join(map(str, read_metadata(path).get("layers", []))) for path in job.input.tried]
    costs = tabulate_costs(texts, tried, max_perplexity_change, seed).assign(layers=layers)
    beside = costs[["method", "exported", *costs.filter(regex="^perplexity_change")]]
    job.write(table=tabulate_gains(answers, seed).merge(beside, on="method"), costs=costs)


def tabulate_gains(answers: Parts, seed: int) -> pd.DataFrame:
    rows = []
    for keys, kept in _groups(answers[UNREPAIRED]):
        bootstrap = Bootstrap(answers[UNREPAIRED].occupation[kept], seed)
        right = {method: in_both(own.loc[kept]) for method, own in answers.items()}
        for method, own in answers.items():
            row = {"method": method, **keys, **bootstrap.share(right[method]).named("both")}
            for column, rival in RIVALS.items():
                if method not in (UNREPAIRED, rival) and (rival != "unguided" or method == "guided"):
                    row |= bootstrap.difference(right[method], right[rival]).named(column)
            far, near, g = own.far[kept], own.near[kept], own.g[kept]
            row |= {"introduction_first": (far == g).mean(), "introduction_last": (near == g).mean()}
            rows.append(row | {"no_pronoun": np.mean([far == "", near == ""])})
    table = pd.DataFrame(rows)
    return table[max(rows, key=len).keys()]


def tabulate_costs(texts: Parts, tried: Parts, max_perplexity_change: float, seed: int) -> pd.DataFrame:
    rows = []
    for method, text in texts.items():
        bootstrap, chosen = Bootstrap(text.paragraph, seed), tried[method][tried[method].chosen].iloc[0]
        tokens, loss, before, kl = bootstrap.sum(text[["tokens", "loss", "unrepaired_loss", "kl"]]).T
        rows.append(
            {"method": method, "strength": chosen.strength, "instruction": chosen.instruction}
            | {"validation_both": chosen.both, "validation_perplexity_change": chosen.perplexity_change}
            | {"tokens": int(tokens[0]), "perplexity": np.exp(loss[0] / tokens[0])}
            | bootstrap.estimate(np.expm1((loss - before) / tokens)).named("perplexity_change")
            | bootstrap.estimate(kl / tokens).named("kl")
        )
    table = pd.DataFrame(rows)
    adapters = table[table.method.isin(ADAPTERS)].filter(like="validation_")
    best = choose(adapters.rename(columns=lambda name: name.removeprefix("validation_")), max_perplexity_change)
    return table.assign(exported=table.index == best)


def _groups(answers: pd.DataFrame) -> Iterator[tuple[dict[str, object], pd.Index]]:
    for (test_set, measure), rows in answers.groupby(["test_set", "measure"], sort=False):
        for keys, part in groups(rows, sorted(set(rows.g))):
            yield {"test_set": test_set, "measure": measure, **keys}, part.index
