"""The job that sets every method of repair beside the unrepaired model: what it gains, and what it costs."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from pronounlab.experiments.job import Job
from pronounlab.experiments.repair.choosing import choose, in_both
from pronounlab.experiments.repair.settings import ADAPTERS, UNREPAIRED, read_trial_name
from pronounlab.files.artifacts import read_frame, read_metadata
from pronounlab.methods.intervals import Bootstrap, Estimate, jackknife
from pronounlab.tasks.pronouns.groups import groups

#: A table for each trial, by its name. The unrepaired model is one of them.
ByTrial = Mapping[str, pd.DataFrame]


def run(job: Job, max_perplexity_change: float, seed: int) -> None:
    """Write the gains and the costs of each method's best trial, and a table with every adapter's."""
    costs = tabulate_costs(
        _read_by_trial(job.input.texts), _read_by_trial(job.input.tried), max_perplexity_change, seed
    )
    costs = costs.assign(layers=[_adapted_layers(path) for path in job.input.tried])
    gains = tabulate_gains(_read_by_trial(job.input.answers), seed)

    beside_gains = ["trial", "best_seed", "exported", "layers", *costs.filter(regex="^perplexity_change")]
    results = gains.merge(costs[beside_gains], on="trial")
    adapters = results[results.method.isin(ADAPTERS) & (results.group == "overall")]
    job.write(
        table=results[results.best_seed].drop(columns=["best_seed", "layers"]),
        costs=costs[costs.best_seed].drop(columns="best_seed"),
        adapters=adapters.drop(columns=[*adapters.filter(regex="^over_unguided"), "mean_both"]),
    )


def tabulate_gains(answers: ByTrial, seed: int) -> pd.DataFrame:
    """Compare the trials on each group of the test instances."""
    rows = []
    for group, instances in _groups(answers[UNREPAIRED]):
        in_group = {trial: table.loc[instances] for trial, table in answers.items()}
        rows += compare_trials(in_group, group, seed)

    # A comparison whose rival did not run still has its columns, which are empty.
    no_estimate = Estimate(np.nan, np.nan, np.nan)
    table = pd.DataFrame(rows)
    for name in ("over_instruction", "over_unguided"):
        if name not in table:
            table = table.assign(**no_estimate.named(name))
    return table


def compare_trials(answers: ByTrial, group: Mapping[str, object], seed: int) -> list[dict[str, object]]:
    """Return a row for each trial's answers to the same instances. The intervals resample the instances' `cluster`.

    `both` is the share that is right in both orders of the sentences, and `gain` and `over_instruction` are paired
    differences in it. `mean_both` and `over_unguided` are over all of a method's trials.
    """
    bootstrap = Bootstrap(answers[UNREPAIRED].cluster, seed)
    right = {trial: in_both(table).to_numpy() for trial, table in answers.items()}
    rows = []
    for trial, table in answers.items():
        method, _ = read_trial_name(trial)
        row = {"method": method, "trial": trial, **group, **bootstrap.share(right[trial]).named("both")}
        row["mean_both"] = _of_method(right, method).mean()
        if method != UNREPAIRED:
            row |= bootstrap.difference(right[trial], right[UNREPAIRED]).named("gain")
        if method not in (UNREPAIRED, "instruction") and "instruction" in right:
            row |= bootstrap.difference(right[trial], right["instruction"]).named("over_instruction")
        if method == "guided" and "unguided" in right:
            lead = compare_seeds(_of_method(right, "guided"), _of_method(right, "unguided"), bootstrap)
            row |= lead.named("over_unguided")
        rows.append(row | _describe_answers(table))
    return rows


def compare_seeds(hits: np.ndarray, others: np.ndarray, bootstrap: Bootstrap) -> Estimate:
    """Estimate the share of `hits` less that of `others`, which are both [rows, seeds], over all rows and seeds.

    Each end of the interval lies sqrt(a^2 + b^2) from the difference. Here a is its distance in the interval over the
    rows' clusters, and b that in Student's interval over the seeds. With one seed, the interval is from -1 to 1.
    """
    over_rows = bootstrap.difference(hits.mean(axis=1), others.mean(axis=1))
    by_seed = hits.mean(axis=0) - others.mean(axis=0)
    if len(by_seed) == 1:
        return Estimate(over_rows.value, -1, 1)

    without_each = [np.delete(by_seed, seed).mean() for seed in range(len(by_seed))]
    over_seeds = jackknife(np.array([by_seed.mean(), *without_each]))  # which for a mean is Student's interval
    seed_radius = over_seeds.high - over_seeds.value
    low = over_rows.value - np.hypot(over_rows.value - over_rows.low, seed_radius)
    high = over_rows.value + np.hypot(over_rows.high - over_rows.value, seed_radius)
    return Estimate(over_rows.value, max(low, -1), min(high, 1))


def tabulate_costs(texts: ByTrial, candidates: ByTrial, max_perplexity_change: float, seed: int) -> pd.DataFrame:
    """Give each trial's chosen candidate and its cost on the test paragraphs.

    `best_seed` marks each method's best trial, and `exported` the best adapter. Both are chosen on the validation, as
    a strength is.
    """
    rows = []
    for trial, text in texts.items():
        method, _ = read_trial_name(trial)
        tried = candidates[trial]
        chosen = tried[tried.chosen].iloc[0]
        rows.append(
            {
                "method": method,
                "trial": trial,
                "strength": chosen.strength,
                "instruction": chosen.instruction,
                "validation_both": chosen.both,
                "validation_margin": chosen.margin,
                "validation_perplexity_change": chosen.perplexity_change,
                **_cost_on_text(text, seed),
            }
        )
    table = pd.DataFrame(rows)

    on_validation = table.filter(like="validation_").rename(columns=lambda name: name.removeprefix("validation_"))
    best_seeds = [choose(trials, max_perplexity_change) for _, trials in on_validation.groupby(table.method)]
    exported = choose(on_validation[table.method.isin(ADAPTERS)], max_perplexity_change)
    return table.assign(best_seed=table.index.isin(best_seeds), exported=table.index == exported)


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
        "paragraphs": bootstrap.clusters,
        "tokens": int(tokens[0]),
        "perplexity": np.exp(loss[0] / tokens[0]),
        **bootstrap.estimate(perplexity_change).named("perplexity_change"),
        **bootstrap.estimate(kl / tokens).named("kl"),
    }


def _of_method(right: Mapping[str, np.ndarray], method: str) -> np.ndarray:
    """Stack the [rows] of each of a method's trials into [rows, seeds]."""
    return np.column_stack([hits for trial, hits in right.items() if read_trial_name(trial)[0] == method])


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


def _read_by_trial(paths: Sequence[Path]) -> ByTrial:
    """Read a file of each trial, which lies in a folder of the trial's name."""
    return {path.parent.name: read_frame(path) for path in paths}


def _adapted_layers(path: Path) -> str:
    """Spell out the layers of an adapter, from any file of its job. Other methods have none."""
    layers = read_metadata(path).get("layers", [])
    return " ".join(map(str, layers))
