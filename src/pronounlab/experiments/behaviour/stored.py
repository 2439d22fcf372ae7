"""These functions read a finished run's answers, beside the sentences that they answer.

A run is the folder of one model under one condition: <study>/models/<model>/<condition>.
"""

from pathlib import Path

import pandas as pd
import pyarrow as pa

from pronounlab.errors import InputError
from pronounlab.experiments.behaviour.errors import classify
from pronounlab.experiments.behaviour.sample import behaviour_sample
from pronounlab.experiments.behaviour.settings import Behaviour
from pronounlab.files.artifacts import read_frame, read_metadata
from pronounlab.files.left_out import LeftOut, digest_values, find_left_out
from pronounlab.files.records import SETTINGS, follows_from, record_of
from pronounlab.tasks.pronouns.readers import read_templates
from pronounlab.tasks.pronouns.sets import PAPER, Pronouns

#: The columns that the answers have in common with the instances.
VARIABLES = ["occupation", "case", "g", "order", "distractors"]


def study_of(run: Path) -> Path:
    """Return the folder of the study that a run belongs to."""
    return run.parents[2]


def instances_of(run: Path) -> Path:
    """Return the file of the instances that all models answer under the run's condition."""
    return study_of(run) / "data" / run.name / "instances.parquet"


def read_instances(path: Path, templates: Path | None) -> tuple[pd.DataFrame, Pronouns]:
    """Return the instances at `path` and their pronouns. If an export has left them out, `templates` rebuilds them."""
    left_out = _find_left_out(path)
    if left_out is None:
        return read_frame(path), Pronouns(read_metadata(path).get("pronouns", PAPER))
    if templates is None:
        raise InputError(
            f"{path} holds sentences, and the export has left it out. "
            "Give `templates`, the path of RUFF's zip or of the study's other templates, or run the study."
        )

    settings = read_metadata(record_of(path.parents[2], path))["given"][SETTINGS]
    behaviour = Behaviour(**settings["behaviour"])
    read = read_templates(templates, left_out.pronouns or PAPER)
    sample = behaviour_sample(read, behaviour.distractors, behaviour.rows, behaviour.selection, settings["seed"])
    table = pa.Table.from_pandas(sample, preserve_index=False)
    if digest_values(table) != left_out.values:
        raise InputError(f"{templates} gives other sentences than {path} had. Name those that the study ran on.")
    return table.to_pandas(), read.pronouns


def _find_left_out(instances: Path) -> LeftOut | None:
    study = instances.parents[2]
    return None if instances.exists() else find_left_out(study, str(instances.relative_to(study)))


def read_answers(run: Path, templates: Path | None = None) -> pd.DataFrame:
    """Return each answer with its `sentence` and whether it is `correct`, and its kind if there is an error table.

    If an export has left the sentences out, there is no column for them without the `templates`.
    """
    answers_path = run / "answers.parquet"
    instances_path = instances_of(run)
    answers = read_frame(answers_path)

    is_current = follows_from(study_of(run), run / "base_accuracy.parquet", instances_path)
    if templates is not None or _find_left_out(instances_path) is None:
        instances, _ = read_instances(instances_path, templates)
        is_current = is_current and answers[VARIABLES].equals(instances[VARIABLES])
        answers.insert(0, "sentence", instances.text)
    if not is_current:
        raise InputError(f"{answers_path} answers other sentences than {instances_path} now has. Run the study again.")

    answers = answers.assign(correct=answers.prediction == answers.g)
    stereotypes = read_stereotypes(run)
    if stereotypes is None:
        return answers
    return classify(answers, stereotypes)


def read_stereotypes(run: Path) -> pd.DataFrame | None:
    """Return the stereotypes that the run's error table was made with, or None if it has no such table."""
    errors_path = run / "errors.parquet"
    if not errors_path.exists():
        return None
    recorded_path = Path(read_metadata(errors_path)["inputs"]["stereotypes"])
    return read_frame(run / recorded_path.name)
