"""Finding the files of a study that has run. The layout is that of workflow/rules/."""

from collections.abc import Iterable
from pathlib import Path

from pronounlab.errors import InputError

PARTS = ("data", "tables")  # a study has one of these folders


def find_study(study: Path | str | None) -> Path:
    """From its folder, or its name under results/. It may go unnamed where it is the only one."""
    if study is None:
        names = [path.parent.name for part in PARTS for path in Path("results").glob(f"*/{part}")]
        return Path("results", _choose("study", None, names, Path("results")))
    for folder in (Path(study).expanduser(), Path("results", study)):
        if any((folder / part).is_dir() for part in PARTS):
            return folder
    raise InputError(f"{study} is not the folder of a study. Name one such as results/demo, after running it.")


def find_corpus(study: Path | str | None, corpus: str | None) -> Path:
    folder = find_study(study) / "data" / "corpora"
    return folder / f"{_choose('corpus', corpus, (path.stem for path in folder.glob('[!.]*.parquet')), folder)}.parquet"


def find_method(study: Path | str | None, model: str | None, corpus: str | None, method: str) -> Path:
    """The folder of one method's neurons."""
    folder = find_study(study) / "models"
    runs = [path.relative_to(folder).parts for path in folder.glob("*/neurons/*/*/neurons.parquet")]
    slug = _choose_model(model, runs, folder)
    corpus = _choose("corpus", corpus, (run[2] for run in runs if run[0] == slug), folder / slug)
    folder = folder / slug / "neurons" / corpus
    return folder / _choose("method", method, (path.parent.name for path in folder.glob("*/neurons.parquet")), folder)


def find_table(study: Path | str | None, name: str) -> Path:
    folder = find_study(study) / "tables"
    return folder / f"{_choose('table', name, (path.stem for path in folder.glob('[!.]*.csv')), folder)}.csv"


def find_instances(study: Path | str | None, condition: str) -> Path:
    folder = find_study(study) / "data"
    conditions = (path.parent.name for path in folder.glob("*/instances.parquet"))
    return folder / _choose("condition", condition, conditions, folder) / "instances.parquet"


def find_rotation(study: Path | str | None, model: str | None, condition: str, mechanism: str) -> Path:
    return _find_in_run(study, model, condition, "rotations/?.safetensors", "mechanism", mechanism)


def find_run(study: Path | str | None, model: str | None, condition: str) -> Path:
    """The folder of a model's answers under a condition."""
    return _find_in_run(study, model, condition, "answers.parquet", "table", "answers").parent


def find_named_run(name: str, study: Path | None, condition: str) -> Path:
    """From a model's or a condition's folder, from a study of one model, or from a model's name."""
    path = Path(name).expanduser().absolute()
    if (path.parent / "model.json").exists() and (path / "answers.parquet").exists():
        return path
    if (path / "model.json").exists():
        return find_run(path.parents[1], path.name, condition)
    if not study and any((folder / "models").is_dir() for folder in (path, Path("results", name))):
        return find_run(name, None, condition)
    having = [own.parents[1] for own in Path("results").glob("*/models/*") if own.name == name.replace("/", "--")]
    if not study and len(having) != 1:
        found = f"the studies {', '.join(sorted(own.name for own in having))} all have" if having else "no study has"
        raise InputError(f"{found} a model {name}. Name its folder, results/<study>/models/<model>, or give --study.")
    return find_run(study or having[0], name, condition)


def find_pairs(study: Path | str | None, model: str | None, condition: str, dataset: str) -> Path:
    return _find_in_run(study, model, condition, "pairs/[!.]*.parquet", "dataset", dataset)


def find_task_subspace(study: Path | str | None, model: str | None, task: str) -> Path:
    folder = find_study(study) / "models"
    runs = [path.relative_to(folder).parts for path in folder.glob("*/tasks/*/subspace.safetensors")]
    slug = _choose_model(model, runs, folder)
    task = _choose("task", task, (run[2] for run in runs if run[0] == slug), folder / slug)
    return folder / slug / "tasks" / task / "subspace.safetensors"


def _find_in_run(
    study: Path | str | None, model: str | None, condition: str, pattern: str, what: str, name: str
) -> Path:
    folder = find_study(study) / "models"
    runs = [path.relative_to(folder).parts for path in folder.glob(f"*/*/{pattern}")]
    slug = _choose_model(model, runs, folder)
    folder = folder / slug / _choose("condition", condition, (run[1] for run in runs if run[0] == slug), folder / slug)
    paths = {path.stem: path for path in folder.glob(pattern)}
    return paths[_choose(what, name, paths, folder)]


def _choose_model(model: str | None, runs: list[tuple[str, ...]], folder: Path) -> str:
    names = (run[0].replace("--", "/") for run in runs)
    return _choose("model", model and model.replace("--", "/"), names, folder).replace("/", "--")


def _choose(what: str, wanted: str | None, found: Iterable[str], folder: Path) -> str:
    names = sorted(set(found))
    if not names:
        raise InputError(f"{folder}: holds no {what} with such results. Run the study first, or name another study.")
    if wanted in names or (wanted is None and len(names) == 1):
        return wanted or names[0]
    problem = f"there is more than one {what}" if wanted is None else f"there is no {what} {wanted!r}"
    raise InputError(f"{folder}: {problem}. Name the {what}, one of: {', '.join(names)}.")
