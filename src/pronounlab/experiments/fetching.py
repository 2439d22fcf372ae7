"""These jobs download. What they fetch is pinned, so a change in their code cannot change it."""

from typing import Any

from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_metadata, write_json
from pronounlab.files.downloads import download, download_dataset
from pronounlab.files.reading import SUFFIXES
from pronounlab.models.hub import fetch
from pronounlab.tasks import sources


def fetch_model(job: Job, source: dict[str, Any]) -> None:
    """Download the model that `source` describes, unless it is a local folder, and record which weights it has."""
    folder = source.get("folder")
    revision = None if folder else source.get("revision")
    checkpoint = fetch(source["name"], revision=revision, folder=folder, base=source.get("base"))
    checkpoint = checkpoint._replace(modules=source.get("modules", {}))
    write_json(checkpoint.shareable()._asdict(), job.output.record)


def fetch_file(job: Job) -> None:
    """Download one of the data files and check its hash. RUFF's zip stays locked, as its authors wish."""
    url, sha256, config_key = sources.DOWNLOADS[job.wildcards["download"]]
    remedy = f"Download it elsewhere, and put the file's path in {config_key}."
    download(url, sha256, job.output.path, remedy)


def fetch_corpus(job: Job, repository: str) -> None:
    """Download a corpus from the hub. The first fetch pins its newest revision, and every later one takes that."""
    origin = read_metadata(job.output.origin) if job.output.origin.exists() else {}
    pinned_revision = origin["revision"] if origin.get("repository") == repository else None
    revision = download_dataset(repository, SUFFIXES, job.output.folder, pinned_revision)
    write_json({"repository": repository, "revision": revision}, job.output.origin)
