"""Write an export: survey the study, copy what is finished, describe it, check it, and pack it."""

import hashlib
import stat
import zipfile
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import yaml

from pronounlab.errors import InputError, listing
from pronounlab.export.citations import write_bibliography
from pronounlab.export.contents import Choices, Contents
from pronounlab.export.copying import Copy
from pronounlab.export.paragraph import name_releases, write_methods
from pronounlab.export.pinned import find_pinned_copies, name_pinned_copies, pinned_inputs
from pronounlab.export.privacy import Anonymiser, check_for_secrets
from pronounlab.export.readme import write_readme
from pronounlab.export.survey import STUDY_FILE, Survey, surveyed
from pronounlab.files.artifacts import write_json, write_text
from pronounlab.files.left_out import MANIFEST
from pronounlab.locations import DEFAULTS, __version__
from pronounlab.report.provenance import read_job_times
from pronounlab.study.config import merge, read_study
from pronounlab.study.own_models import find_skipped_sections, skip_sections
from pronounlab.study.saved_config import spell_config, whole_config

#: Every member has this date, the earliest that a zip can hold, so that the same study gives the same bytes.
DATE = (1980, 1, 1, 0, 0, 0)
PERMISSIONS = stat.S_IFREG | 0o644
UNIX = 3  # zip's code for the system whose permissions it holds


class Exported(NamedTuple):
    """What the user is told of an export."""

    name: str  # the study's, which is its folder in the archive
    files: int
    left_out: Counter[str]  # the files, by the reason
    coded: int  # files
    undone: int  # jobs


def export_study(
    folder: Path, archive: Path, configfiles: Sequence[Path], choices: Choices, skip_stale: bool
) -> Exported:
    """Write the study in `folder` to a new zip. Without `configfiles`, its settings are those of its last run."""
    archive = archive.absolute()
    _check_is_new(archive)
    with surveyed(folder, configfiles) as survey, TemporaryDirectory() as scratch:
        _check_is_fit(folder, survey, skip_stale)
        copy = Copy(Path(scratch), Contents(survey.plan, choices), Anonymiser())
        root = Path(scratch, survey.plan.results)
        config = whole_config(survey.plan)
        _fill(copy, survey, config)

        names = sorted(path.relative_to(root).as_posix() for path in root.rglob("*") if path.is_file())
        write_text(_ignore_all_but(names), root / ".gitignore")
        names.insert(0, ".gitignore")
        secrets = copy.anonymiser.list_secrets(config["neurons"]["construction"]["endpoint"])
        for name in names:
            check_for_secrets(root / name, name, secrets)

        study_name = survey.plan.study.name
        _pack(root, names, study_name, copy.linked, archive)
        reasons = Counter(entry.reason for entry in copy.left_out.values())
        undone = len(survey.stale) + len(survey.unfinished)
        return Exported(study_name, len(names), reasons, coded=len(copy.coded), undone=undone)


def _check_is_new(archive: Path) -> None:
    if archive.suffix.lower() != ".zip":
        raise InputError(f"{archive}: an export is a zip. Give a name that ends in .zip.")
    if archive.exists() or archive.is_symlink():
        raise InputError(f"{archive} exists, and is never overwritten. Delete it, or give another name.")
    if not archive.parent.is_dir():
        raise InputError(f"{archive.parent}: there is no such folder. Make it, or name a file elsewhere.")


def _check_is_fit(folder: Path, survey: Survey, skip_stale: bool) -> None:
    if survey.stale and not skip_stale:
        subject = f"{folder} has stale results. Run it again, or give --skip-stale to export it without them"
        raise listing(subject, [f"{reason} ({count})" for reason, count in Counter(survey.stale).items()])
    if not survey.finished:
        raise InputError(f"{folder}: no job is finished and current, so there is nothing to export. Run the study.")


def _fill(copy: Copy, survey: Survey, config: dict[str, Any]) -> None:
    """Put everything but .gitignore into the copy. `config` has the settings as they ran."""
    root = copy.scratch / survey.plan.results
    pinned_copies = find_pinned_copies(survey.plan.study)
    exported_config = copy.anonymiser.clean(name_pinned_copies(config, pinned_copies))
    defaults = yaml.safe_load(DEFAULTS.read_bytes())
    study = read_study(skip_sections(merge(defaults, exported_config), find_skipped_sections(exported_config)))
    write_text(spell_config(exported_config), root / STUDY_FILE)

    for job in survey.finished:
        copy.add(job, pinned_inputs(job.step, pinned_copies))

    times = read_job_times(Path(survey.plan.results))
    logs = sorted(job.log for job in survey.finished if job.log in times)
    manifest = {
        "version": __version__,
        "finished": len(survey.finished),
        "undone": dict(sorted(Counter([*survey.unfinished, *(line.split(":")[0] for line in survey.stale)]).items())),
        "waived": len([job for job in survey.finished if job.record.get("waived")]),
        "coded": sorted(copy.coded),
        "left_out": {name: copy.left_out[name]._asdict() for name in sorted(copy.left_out)},
        "times": {log: times[log] for log in logs},
    }
    write_json(manifest, root / MANIFEST)
    copy.add_report(survey.report, study)

    methods = write_methods(study, survey)
    write_text(methods, root / "methods.md")
    write_text(write_bibliography(methods, name_releases(survey)), root / "citations.bib")
    write_text(write_readme(study.name, manifest, has_report=(root / "report.html").exists()), root / "README.md")


def _ignore_all_but(names: Sequence[str]) -> str:
    """Write a .gitignore. A run of the unpacked study brings the sentences back, and git must not take them up."""
    lines = ["# Only the exported files are for publishing. A run adds others, which may hold RUFF's sentences."]
    lines += ["*", "!*/", "!/.gitignore", *(f"!/{name}" for name in names)]
    return "\n".join(lines) + "\n"


def _pack(root: Path, names: Sequence[str], study_name: str, linked: Mapping[str, str], archive: Path) -> None:
    """Write the zip, and leave none if that fails. A file that is still a link must have the hash in `linked`."""
    try:
        file = archive.open("xb")
    except OSError as error:
        raise InputError(f"{archive}: cannot be written ({error.strerror}). Name another file.") from None
    try:
        with file, zipfile.ZipFile(file, "w") as packed:
            for name in names:
                content = (root / name).read_bytes()
                if (root / name).is_symlink() and not hashlib.sha256(content).hexdigest().startswith(linked[name]):
                    raise InputError(f"{name} changed during the export, since the study is running. Export again.")
                member = zipfile.ZipInfo(f"{study_name}/{name}", DATE)
                member.create_system = UNIX
                member.external_attr = PERMISSIONS << 16
                packed.writestr(member, content, zipfile.ZIP_DEFLATED)
    except BaseException as error:
        archive.unlink()
        if isinstance(error, OSError):
            raise InputError(f"{archive}: cannot be written ({error.strerror}). Check the free space.") from None
        raise
