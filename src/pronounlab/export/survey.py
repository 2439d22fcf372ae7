"""Find out which of a study's jobs are finished and current, by planning the study with the settings that it ran."""

from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import yaml

from pronounlab.errors import InputError
from pronounlab.files.digests import digest_file
from pronounlab.files.finished import RESULTS, find_results_folder
from pronounlab.files.left_out import MANIFEST
from pronounlab.files.records import MISSING, Step
from pronounlab.study.dry_run import dry_run
from pronounlab.study.plan import PARTS, Plan
from pronounlab.study.rules import is_study_job, rule_of, step_of
from pronounlab.study.saved_config import SAVED_CONFIG
from pronounlab.study.snakemake_internals import jobs_in_order
from pronounlab.study.staleness import Audit

#: An export's study file, within its folder.
STUDY_FILE = "study.yaml"


class Finished(NamedTuple):
    """A job whose results are current, as are all that they were made from."""

    step: Step
    record: dict[str, Any]
    log: str  # its path within the study


class Survey(NamedTuple):
    """The state of a study's jobs. The report and the pinned downloads are in none of the lists."""

    plan: Plan
    finished: list[Finished]  # each after those that make its inputs
    stale: list[str]  # for each stale job, its rule and why
    unfinished: list[str]  # the rule of each job that has no results yet
    report: Step


@contextmanager
def surveyed(folder: Path, configfiles: Sequence[Path]) -> Iterator[Survey]:
    """Survey the study in `folder`. Within the block, the working folder is one that the study can run in."""
    files = [path.absolute() for path in configfiles or [_find_config(folder)]]
    with _in_project(folder.absolute(), files) as name:
        plan, _ = dry_run(PARTS, files, config={"study": name})
        yield _survey(plan)


def _find_config(folder: Path) -> Path:
    """Return the settings of the study's last run, or else the study file of the export that it is."""
    if (folder / SAVED_CONFIG).is_file():
        return folder / SAVED_CONFIG
    if (folder / MANIFEST).is_file():
        return folder / STUDY_FILE
    raise InputError(
        f"{folder} has no {SAVED_CONFIG}. If it is a study from before release 0.3, name its file with --configfile."
    )


@contextmanager
def _in_project(folder: Path, configfiles: Sequence[Path]) -> Iterator[str]:
    """Enter the folder whose results/ holds the study, and yield the study's name there.

    A study that lies elsewhere, as an audit may, is linked into a scratch folder.
    """
    results = find_results_folder(folder)
    if results is not None:
        with chdir(results.parent):
            yield folder.relative_to(results).as_posix()
        return

    name = _name_in(configfiles) or folder.name
    with TemporaryDirectory() as scratch, chdir(scratch):
        link = RESULTS / name
        link.parent.mkdir(parents=True)
        link.symlink_to(folder, target_is_directory=True)
        yield name


def _name_in(configfiles: Sequence[Path]) -> str | None:
    """Return the `study` of the last file that has one. A file that cannot be read is left for planning to refuse."""
    for path in reversed(configfiles):
        try:
            return str(yaml.safe_load(path.read_bytes())["study"])
        except (OSError, yaml.YAMLError, KeyError, TypeError):
            continue
    return None


def _survey(plan: Plan) -> Survey:
    audit = Audit(code_counts=True)
    finished = []
    stale = []
    unfinished = []
    current_files: set[Path] = set()
    for job, _ in jobs_in_order(plan.workflow):
        if not is_study_job(job):
            continue
        step = step_of(job)
        if job.rule.name == "report":
            report = step
            continue
        if rule_of(job).on_demand:
            current_files.update(step.output_files())
            continue

        reasons = list(audit.find_changes(job))
        if MISSING in reasons:
            unfinished.append(step.rule)
            continue
        record = step.read_record()
        if not reasons and not current_files.issuperset(step.input_files()):
            reasons = ["follows a job that is stale or has not run"]
        if not reasons and record is not None:
            reasons = [f"{name} has been edited" for name in _find_edited(step, record)]
        if reasons or record is None:
            stale.append(f"{step.rule}: {' and '.join(reasons)}")
            continue

        current_files.update(step.output_files())
        finished.append(Finished(step, record, log=str(Path(job.log[0]).relative_to(step.root))))
    return Survey(plan, finished, stale, unfinished, report)


def _find_edited(step: Step, record: dict[str, Any]) -> list[str]:
    """List the outputs that are not as the job made them. A run lets a user edit some, such as a table in LaTeX."""
    present = {name: digest for name, digest in record["made"].items() if (step.root / name).is_file()}
    return [name for name, digest in present.items() if digest_file(step.root / name) != digest]
