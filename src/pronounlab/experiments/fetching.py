"""The jobs that download. What they fetch is pinned, so their code cannot change it."""

from typing import Any

from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_metadata, write_json
from pronounlab.files.downloads import download, download_dataset
from pronounlab.files.reading import SUFFIXES
from pronounlab.models.hub import fetch
from pronounlab.tasks import sources


def fetch_model(job: Job, source: dict[str, Any]) -> None:
    folder = source.get("folder")
    found = fetch(source["name"], None if folder else source.get("revision"), folder, source.get("base"))
    found = found._replace(modules=source.get("modules", {}))
    write_json(found.shareable()._asdict(), job.output.record)


def fetch_file(job: Job) -> None:
    """RUFF's zip stays locked, as its authors wish."""
    url, sha256, key = sources.DOWNLOADS[job.wildcards["download"]]
    download(url, sha256, job.output.path, f"Download it elsewhere, and put the file's path in {key}.")


def fetch_corpus(job: Job, repository: str) -> None:
    """The first fetch pins the corpus's newest revision, and every later one takes that."""
    origin = read_metadata(job.output.origin) if job.output.origin.exists() else {}
    pinned = origin["revision"] if origin.get("repository") == repository else None
    revision = download_dataset(repository, SUFFIXES, job.output.folder, pinned)
    write_json({"repository": repository, "revision": revision}, job.output.origin)
