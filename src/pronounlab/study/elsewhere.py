"""Running a study into any folder, for a command that shows nothing of Snakemake.

A study's results lie under results/<study>/. So Snakemake runs in a scratch folder, where that path is a link.
What is stale follows from the records beside the results, so the next run needs nothing from the scratch folder.
"""

import fcntl
import os
import re
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TextIO

import yaml

from pronounlab.errors import InputError, refuse
from pronounlab.files.artifacts import write_text
from pronounlab.locations import PROJECT, WORKFLOW
from pronounlab.progress import DONE, note

#: All that a study writes into its folder.
WRITTEN = ("report.html", "tables", "figures", "provenance", "data", "models", "logs", "kept")
#: These name folders, which may be relative to the user's.
CACHE_VARIABLES = ("HF_HOME", "HF_HUB_CACHE")

JOB_TITLE = re.compile(r"(?P<rule>\w+)(?P<wildcards>( \w+=\S+)*)")
#: A line may tell of a part before it tells of the whole, which alone is shown.
PROGRESS = re.compile(r"  (?:[^;]+ left; )?(?P<whole>[^:]+: \d+%(?:, [\w:, ]+ left)?)(?= \(|$)")
#: The lines that are indented after one of these messages belong to it.
MESSAGE = re.compile(r"Error: |Warning: |\S+ is (not as the study wrote it|no longer part of the study)")


def run_into(
    folder: Path, config: Mapping[str, Any], target: str, titles: Mapping[str, str], environment: Mapping[str, str]
) -> None:
    """Run a study on this machine, with its results in `folder`. The paths in `config` must be absolute.

    `titles` says what to print as a job starts, by its rule: a format over its wildcards. `environment` adds variables.
    """
    name = config["study"]
    config_file = folder / "logs" / f"{name}.yaml"
    log_file = folder / "logs" / f"{name}.log"
    _check_is_ours(folder, mark=config_file)

    with _locked(folder) as lock, TemporaryDirectory() as scratch:
        write_text(yaml.safe_dump(dict(config), sort_keys=False), config_file)
        results = Path("results", name)
        link = scratch / results
        link.parent.mkdir()
        link.symlink_to(folder.absolute(), target_is_directory=True)

        caches = {key: str(Path(os.environ[key]).expanduser().absolute()) for key in CACHE_VARIABLES if os.getenv(key)}
        process = subprocess.Popen(
            _command(scratch, config_file, target),
            env={**os.environ, **caches, **environment, "PYTHONUNBUFFERED": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            pass_fds=[lock],  # so that the folder stays locked if Snakemake outlives this process
        )
        errors = []
        with process, log_file.open("w", encoding="utf-8") as log:
            assert process.stdout
            for line, is_error in for_the_user(_logged(process.stdout, log), titles):
                shown = line.replace(f"{results}/", f"{folder}/")
                if is_error:
                    errors.append(shown)
                else:
                    note(shown)

    if process.returncode != 0:
        reason = "\n".join(dict.fromkeys(errors)).removeprefix("Error: ")
        raise InputError(reason or f"The {name} has failed. {log_file} says why. The same command goes on from there.")


def for_the_user(lines: Iterable[str], titles: Mapping[str, str]) -> Iterator[tuple[str, bool]]:
    """Yield the package's own messages and progress among Snakemake's output, each with whether it is an error."""
    message = ""  # the first line of the one that is being printed
    for line in lines:
        title = JOB_TITLE.fullmatch(line)
        progress = PROGRESS.match(line)
        if title and title["rule"] in titles:
            wildcards = dict(pair.replace("--", "/").split("=", 1) for pair in title["wildcards"].split())
            message = ""
            yield titles[title["rule"]].format(**wildcards), False
        elif progress:
            yield f"  {progress['whole']}", False
        elif MESSAGE.match(line) or (message and line.startswith("  ") and not line.startswith(DONE)):
            message = line if MESSAGE.match(line) else message
            yield line, message.startswith("Error: ")
        else:
            message = ""


def _command(scratch: str, config_file: Path, target: str) -> list[str]:
    options = {
        "--snakefile": WORKFLOW,
        "--directory": scratch,
        "--profile": str(PROJECT / "profiles" / "local"),
        "--workflow-profile": "none",
        "--configfile": str(config_file.absolute()),
    }
    # -P keeps the user's own Python files from standing in for a library.
    return [sys.executable, "-P", "-m", "snakemake", *(word for pair in options.items() for word in pair), "--", target]


def _logged(lines: Iterable[str], log: TextIO) -> Iterator[str]:
    for line in lines:
        log.write(line)
        log.flush()
        yield line.rstrip("\n")


def _check_is_ours(folder: Path, mark: Path) -> None:
    """Refuse a folder that has anything where the study writes, unless an earlier run has left its `mark` there."""
    if not os.path.lexists(mark):
        taken = [name for name in WRITTEN if os.path.lexists(folder / name)]
        refuse(folder, [f"it already has {', '.join(taken)}. Name another folder with --out."] if taken else [])


@contextmanager
def _locked(folder: Path) -> Iterator[int]:
    """Make the folder, and hold it against a second run. The lock ends with its process, however that ends."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise InputError(f"{folder}: cannot be written ({error.strerror}). Name another folder with --out.") from None
    try:
        with suppress(OSError):  # some network file systems have no locks
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                note(f"Waiting for another run in {folder} to end.")
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield descriptor
    finally:
        os.close(descriptor)
