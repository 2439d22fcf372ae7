"""Comparing two finished runs, of one study or of two. Each is the folder of a model and a condition."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from pronounlab.errors import InputError, refuse
from pronounlab.experiments.behaviour.errors import tabulate_errors
from pronounlab.experiments.behaviour.stored import instances_of, read_answers, read_stereotypes
from pronounlab.experiments.comparison.answers import differences, flips
from pronounlab.experiments.comparison.heads import correlate
from pronounlab.files.artifacts import read_frame, read_metadata
from pronounlab.files.records import INPUTS, SETTINGS, record_of
from pronounlab.settings import flatten

Runs = Sequence[Path]  # the reference, and the other


def compare_accuracy(runs: Runs) -> pd.DataFrame:
    return differences(*_answers(runs), _seed(runs))


def list_flips(runs: Runs) -> pd.DataFrame:
    return flips(*_answers(runs))


def list_errors(runs: Runs) -> pd.DataFrame:
    tables = [
        tabulate_errors(answers, stereotypes, _seed(runs)).assign(model=name)
        for name, answers, stereotypes in zip(name_runs(runs), _answers(runs), map(read_stereotypes, runs), strict=True)
        if stereotypes is not None
    ]
    return pd.concat(tables).set_index("model").reset_index() if tables else pd.DataFrame()


def compare_heads(runs: Runs) -> pd.DataFrame:
    paths = _in_both(runs, "heads/*/scores.parquet")
    for own in zip(*paths, strict=True):
        count = own[0].parent.name.rpartition("-")[2]
        _check_rows(runs, [instances_of(run).with_name(f"head_instances-{count}.parquet") for run in runs], "heads")
        _check_settings(runs, own, "heads")
    return correlate(*paths)


def compare_subspaces(runs: Runs) -> pd.DataFrame:
    if not (paths := _in_both(runs, "rotations/?.safetensors"))[0]:
        return pd.DataFrame()
    from pronounlab.experiments.comparison.subspaces import measure_angles  # which imports torch

    for own in zip(*paths, strict=True):
        datasets = [read_metadata(path)["dataset"] for path in own]
        trainings = [
            run / "das" / f"{own[0].stem}-{name}.safetensors" for run, name in zip(runs, datasets, strict=True)
        ]
        _check_settings(runs, trainings, "subspaces", datasets=datasets)
    return measure_angles(paths[0], paths[1], _seed(runs))


def name_runs(runs: Runs) -> list[str]:
    """With the study and the condition, where those differ."""
    parts = [(run.parent.name.replace("--", "/"), run.parents[2].name, run.name) for run in runs]
    telling = [at for at in (1, 2) if parts[0][at] != parts[1][at]]
    return [own[0] + f" ({', '.join(own[at] for at in telling)})" * bool(telling) for own in parts]


def _answers(runs: Runs) -> tuple[pd.DataFrame, pd.DataFrame]:
    reference, other = map(read_answers, runs)
    _check_rows(runs, list(map(instances_of, runs)), "answers")
    _check_settings(runs, [run / "base_accuracy.parquet" for run in runs], "answers")
    return reference, other


def _seed(runs: Runs) -> int:
    return int(read_metadata(runs[0] / "answers.parquet")["settings"]["seed"])


def _in_both(runs: Runs, pattern: str) -> tuple[list[Path], list[Path]]:
    names = sorted(set.intersection(*({path.relative_to(run) for path in run.glob(pattern)} for run in runs)))
    return [runs[0] / name for name in names], [runs[1] / name for name in names]


def _check_rows(runs: Runs, samples: Sequence[Path], what: str) -> None:
    first, second = (read_frame(path).filter(regex="^(?!.*_spans$)") for path in samples)
    if not first.equals(second):
        causes = _find_differences(runs, samples) or [f"they have {len(first)} and {len(second)} rows."]
        refuse(f"The {what} are from different rows, so they cannot be paired. Run both models in one study", causes)


def _check_settings(runs: Runs, outputs: Sequence[Path], what: str, datasets: Sequence[str] = ("", "")) -> None:
    causes = _find_differences(runs, outputs)
    if datasets[0] != datasets[1]:
        causes.append(f"the dataset is {datasets[0]} against {datasets[1]}, by `protocol` or `transfer.trained_on`.")
    refuse(f"The {what} are from different settings. Run both models in one study", causes)


def _find_differences(runs: Runs, outputs: Sequence[Path]) -> list[str]:
    """Between what the jobs of these first outputs were given, apart from the model and from other jobs' results."""
    (ours, our_files), (theirs, their_files) = map(_read_given, runs, outputs)
    return [
        *(
            f"`{key}` is {ours.get(key)} against {theirs.get(key)}."
            for key in ours | theirs
            if ours.get(key) != theirs.get(key)
        ),
        *(
            f"`{key}`, or the `pronouns` in it, is another."
            for key in our_files
            if our_files[key] != their_files.get(key)
        ),
    ]


def _read_given(run: Path, output: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    if not (record := record_of(run.parents[2], output)).exists():
        raise InputError(f"{output} has no record of its settings. Run its study again, which makes one.")
    given = read_metadata(record)["given"]
    settings = {key: value for key, value in flatten(given[SETTINGS]) if key != "family"}
    return settings, {name: digest for name, digest in given[INPUTS].items() if "/" not in name}
