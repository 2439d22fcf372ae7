"""Finding the files of a study that has run. The layout is that of workflow/rules/."""

from collections.abc import Iterable
from pathlib import Path

from pronounlab.errors import InputError


def find_study(study: Path | str | None) -> Path:
    """From its folder, or its name under results/. It may go unnamed where it is the only one."""
    if study is None:
        names = [path.parent.parent.name for path in Path("results").glob("*/data/corpora")]
        return Path("results", _choose("study", None, names, Path("results")))
    for folder in (Path(study).expanduser(), Path("results", study)):
        if (folder / "data").is_dir():
            return folder
    raise InputError(f"{study} is not the folder of a study. Name one such as results/demo, after running it.")


def find_corpus(study: Path | str | None, corpus: str | None) -> Path:
    folder = find_study(study) / "data" / "corpora"
    return folder / f"{_choose('corpus', corpus, (path.stem for path in folder.glob('[!.]*.parquet')), folder)}.parquet"


def find_method(study: Path | str | None, model: str | None, corpus: str | None, method: str) -> Path:
    """The folder of one method's neurons."""
    folder = find_study(study) / "models"
    runs = [path.relative_to(folder).parts for path in folder.glob("*/neurons/*/*/neurons.parquet")]
    slug = _choose("model", model and model.replace("--", "/"), (run[0].replace("--", "/") for run in runs), folder)
    slug = slug.replace("/", "--")
    corpus = _choose("corpus", corpus, (run[2] for run in runs if run[0] == slug), folder / slug)
    folder = folder / slug / "neurons" / corpus
    return folder / _choose("method", method, (path.parent.name for path in folder.glob("*/neurons.parquet")), folder)


def _choose(what: str, wanted: str | None, found: Iterable[str], folder: Path) -> str:
    names = sorted(set(found))
    if not names:
        raise InputError(f"{folder}: holds no results of the neuron study. Run it first, or name another study.")
    if wanted in names or (wanted is None and len(names) == 1):
        return wanted or names[0]
    problem = f"there is more than one {what}" if wanted is None else f"there is no {what} {wanted!r}"
    raise InputError(f"{folder}: {problem}. Name the {what}, one of: {', '.join(names)}.")
