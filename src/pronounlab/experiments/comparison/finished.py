"""These functions compare two finished runs, of one study or of two, for `pronounlab compare`.

A run is the folder of one model under one condition. Results are compared only if they come from the same rows and
the same settings.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow.parquet as pq

from pronounlab.errors import InputError, refuse
from pronounlab.experiments.behaviour.errors import tabulate_errors
from pronounlab.experiments.behaviour.stored import instances_of, read_answers, read_stereotypes, study_of
from pronounlab.experiments.comparison.answers import differences, flips
from pronounlab.experiments.comparison.heads import correlate
from pronounlab.files.artifacts import read_frame, read_metadata, readable
from pronounlab.files.left_out import digest_values, find_left_out
from pronounlab.files.records import INPUTS, SETTINGS, record_of
from pronounlab.progress import note
from pronounlab.settings import flatten

#: The reference's run, and then the other. Whatever else comes in twos here is in the same order.
Runs = Sequence[Path]


class JobRecord(NamedTuple):
    """This is what a job was given, apart from the model and from other jobs' results."""

    settings: dict[str, Any]  # by their dotted keys
    file_digests: dict[str, Any]  # of the user's files, by the keys that name them


def compare_accuracy(runs: Runs) -> pd.DataFrame:
    """Return the other model's accuracy less the reference's, by group."""
    reference, other = _read_paired_answers(runs)
    return differences(reference, other, _seed(runs))


def list_flips(runs: Runs) -> pd.DataFrame:
    """Return the rows that only one of the two models gets right, with their sentences if either run has them."""
    reference, other = _read_paired_answers(runs)
    sentences = other.get("sentence", reference.get("sentence"))
    if sentences is not None:
        return flips(reference, other.assign(sentence=sentences))
    note("The export has left the sentences out. A run of its study brings them back, and needs no model for that.")
    return flips(reference, other.assign(sentence="")).drop(columns="sentence")


def list_errors(runs: Runs) -> pd.DataFrame:
    """Return the kinds of answer that each model gave, for the runs that have stereotypes."""
    tables = []
    for run, name, answers in zip(runs, name_runs(runs), _read_paired_answers(runs), strict=True):
        stereotypes = read_stereotypes(run)
        if stereotypes is not None:
            table = tabulate_errors(answers, stereotypes, _seed(runs))
            table.insert(0, "model", name)
            tables.append(table)
    if not tables:
        return pd.DataFrame()
    return pd.concat(tables, ignore_index=True)


def compare_heads(runs: Runs) -> pd.DataFrame:
    """Return how far the heads' scores agree, on each route that both runs have scored."""
    reference_scores, other_scores = _find_in_both(runs, "heads/*/scores.parquet")
    for reference_path, other_path in zip(reference_scores, other_scores, strict=True):
        _, _, distractors = reference_path.parent.name.rpartition("-")  # the folder is <route>-<distractors>
        samples = [instances_of(run).with_name(f"head_instances-{distractors}.parquet") for run in runs]
        _check_rows(runs, samples, "heads")
        _refuse_settings("heads", _find_differences(runs, [reference_path, other_path]))
    return correlate(reference_scores, other_scores)


def compare_subspaces(runs: Runs) -> pd.DataFrame:
    """Return the angles between the frozen subspaces, for each mechanism that both runs have."""
    reference_rotations, other_rotations = _find_in_both(runs, "rotations/?.safetensors")
    if not reference_rotations:
        return pd.DataFrame()
    from pronounlab.experiments.comparison.subspaces import measure_angles  # which imports torch

    for reference_path, other_path in zip(reference_rotations, other_rotations, strict=True):
        _check_trainings(runs, reference_path, other_path)
    return measure_angles(reference_rotations, other_rotations, _seed(runs))


def name_runs(runs: Runs) -> list[str]:
    """Name each run by its model, with its study and its condition in brackets where those differ."""
    reference, other = runs
    names = []
    for run in runs:
        details = []
        if study_of(reference).name != study_of(other).name:
            details.append(study_of(run).name)
        if reference.name != other.name:
            details.append(run.name)
        model = run.parent.name.replace("--", "/")
        names.append(f"{model} ({', '.join(details)})" if details else model)
    return names


def _read_paired_answers(runs: Runs) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Read both runs' answers, and refuse them unless they are to the same rows under the same settings."""
    reference, other = [read_answers(run) for run in runs]
    _check_rows(runs, [instances_of(run) for run in runs], "answers")
    tables = [run / "base_accuracy.parquet" for run in runs]
    _refuse_settings("answers", _find_differences(runs, tables))
    return reference, other


def _seed(runs: Runs) -> int:
    """Return the reference's seed, so that the intervals are those that its study would give."""
    return int(read_metadata(runs[0] / "answers.parquet")["settings"]["seed"])


def _find_in_both(runs: Runs, pattern: str) -> tuple[list[Path], list[Path]]:
    """Return each run's files that match the pattern, and that the other run has too."""
    reference, other = runs
    in_reference = {path.relative_to(reference) for path in reference.glob(pattern)}
    in_other = {path.relative_to(other) for path in other.glob(pattern)}
    names = sorted(in_reference & in_other)
    return [reference / name for name in names], [other / name for name in names]


def _check_rows(runs: Runs, samples: Sequence[Path], what: str) -> None:
    """Refuse to pair `what` unless the two runs' samples have the same rows."""
    if all(sample.exists() for sample in samples):
        reference_rows, other_rows = [_read_without_spans(sample) for sample in samples]
        are_equal = reference_rows.equals(other_rows)
        symptom = f"they have {len(reference_rows)} and {len(other_rows)} rows."
    else:
        reference_digest, other_digest = map(_digest_rows, runs, samples)
        are_equal = reference_digest == other_digest
        symptom = "the rows that the export has left out had another hash."
    if are_equal:
        return
    causes = _find_differences(runs, samples) or [symptom]
    refuse(f"The {what} are from different rows, so they cannot be paired. Run both models in one study", causes)


def _digest_rows(run: Path, sample: Path) -> str | None:
    """Return the hash of a sample's values. An export keeps that of a sample which it leaves out."""
    left_out = find_left_out(study_of(run), str(sample.relative_to(study_of(run))))
    if left_out is not None and not sample.exists():
        return left_out.values
    with readable(sample):
        return digest_values(pq.read_table(sample))


def _read_without_spans(sample: Path) -> pd.DataFrame:
    rows = read_frame(sample)
    return rows[[column for column in rows if not column.endswith("_spans")]]


def _check_trainings(runs: Runs, reference_rotation: Path, other_rotation: Path) -> None:
    """Refuse two frozen rotations of a mechanism unless they were trained alike, and on the same dataset."""
    reference, other = runs
    mechanism = reference_rotation.stem
    reference_dataset = read_metadata(reference_rotation)["dataset"]
    other_dataset = read_metadata(other_rotation)["dataset"]
    trainings = [
        reference / "das" / f"{mechanism}-{reference_dataset}.safetensors",
        other / "das" / f"{mechanism}-{other_dataset}.safetensors",
    ]
    causes = _find_differences(runs, trainings)
    if reference_dataset != other_dataset:
        causes.append(
            f"the dataset is {reference_dataset} against {other_dataset}, by `protocol` or `transfer.trained_on`."
        )
    _refuse_settings("subspaces", causes)


def _refuse_settings(what: str, causes: list[str]) -> None:
    """Refuse to compare `what` if there are any `causes`."""
    refuse(f"The {what} are from different settings. Run both models in one study", causes)


def _find_differences(runs: Runs, outputs: Sequence[Path]) -> list[str]:
    """Describe how two jobs differ in their settings and the user's files. Each is known by its first output."""
    reference, other = [_read_record(run, output) for run, output in zip(runs, outputs, strict=True)]
    causes = []
    for key in reference.settings | other.settings:
        reference_value = reference.settings.get(key)
        other_value = other.settings.get(key)
        if reference_value != other_value:
            causes.append(f"`{key}` is {reference_value} against {other_value}.")
    for key, digest in reference.file_digests.items():
        if digest != other.file_digests.get(key):
            causes.append(f"`{key}`, or the `pronouns` in it, is another.")
    return causes


def _read_record(run: Path, output: Path) -> JobRecord:
    path = record_of(study_of(run), output)
    if not path.exists():
        raise InputError(f"{output} has no record of its settings. Run its study again, which makes one.")
    given = read_metadata(path)["given"]
    return JobRecord(
        settings={key: value for key, value in flatten(given[SETTINGS]) if key != "family"},
        # An input whose name is a path is another job's result.
        file_digests={name: digest for name, digest in given[INPUTS].items() if "/" not in name},
    )
