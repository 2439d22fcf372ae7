"""Find the files of a study that has run. The layout is that of workflow/rules/.

A study, a model or a corpus may go unnamed (None) where there is only one. Otherwise the error lists the choices.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pronounlab.errors import InputError
from pronounlab.files.left_out import read_manifest

RESULTS = Path("results")
#: A folder is a study's if it has one of these.
STUDY_SUBFOLDERS = ("data", "tables")


def find_study(study: Path | str | None) -> Path:
    """Return a study's folder, given that folder or its name under results/."""
    if study is None:
        names = []
        for subfolder in STUDY_SUBFOLDERS:
            names += [path.parent.name for path in RESULTS.glob(f"*/{subfolder}")]
        return RESULTS / _choose("study", None, names, RESULTS)
    for folder in (Path(study).expanduser(), RESULTS / study):
        if any((folder / subfolder).is_dir() for subfolder in STUDY_SUBFOLDERS):
            return folder
    raise InputError(f"{study} is not the folder of a study. Run the study first, and then name results/<study>.")


def find_results_folder(study: Path) -> Path | None:
    """Return the nearest results/ above a study's folder, or None if the study lies elsewhere."""
    return next((parent for parent in study.parents if parent.name == RESULTS.name), None)


def find_table(study: Path | str | None, name: str) -> Path:
    """Return tables/<name>.csv."""
    return _choose_file("table", name, find_study(study) / "tables", "[!.]*.csv")


def find_corpus(study: Path | str | None, corpus: str | None) -> Path:
    """Return data/corpora/<corpus>.parquet."""
    with _explaining_left_out(study, f"data/corpora/{corpus or '*'}.parquet"):
        return _choose_file("corpus", corpus, find_study(study) / "data" / "corpora", "[!.]*.parquet")


def find_instances(study: Path | str | None, condition: str) -> Path:
    """Return data/<condition>/instances.parquet, which does not exist if an export has left it out."""
    name = f"data/{condition}/instances.parquet"
    if name in read_manifest(find_study(study)).get("left_out", {}):
        return find_study(study) / name
    folder = _choose_subfolder("condition", condition, find_study(study) / "data", holding="instances.parquet")
    return folder / "instances.parquet"


def find_run(study: Path | str | None, model: str | None, condition: str) -> Path:
    """Return models/<model>/<condition>/, the folder of a model's answers under a condition."""
    return _find_condition(study, model, condition, holding="answers.parquet")


def find_rotation(study: Path | str | None, model: str | None, condition: str, mechanism: str) -> Path:
    """Return models/<model>/<condition>/rotations/<mechanism>.safetensors."""
    pattern = "rotations/?.safetensors"
    with _explaining_left_out(study, f"{_slug(model)}/{condition}/rotations/{mechanism}.safetensors"):
        return _choose_file("mechanism", mechanism, _find_condition(study, model, condition, pattern), pattern)


def find_pairs(study: Path | str | None, model: str | None, condition: str, dataset: str) -> Path:
    """Return models/<model>/<condition>/pairs/<dataset>.parquet."""
    pattern = "pairs/[!.]*.parquet"
    with _explaining_left_out(study, f"{_slug(model)}/{condition}/pairs/{dataset}.parquet"):
        return _choose_file("dataset", dataset, _find_condition(study, model, condition, pattern), pattern)


def find_method(study: Path | str | None, model: str | None, corpus: str | None, method: str) -> Path:
    """Return models/<model>/neurons/<corpus>/<method>/, the folder of the neurons that one method chose."""
    model_folder = _find_model(study, model, holding="neurons/*/*/neurons.parquet")
    corpora = [path.parents[1].name for path in model_folder.glob("neurons/*/*/neurons.parquet")]
    corpus_folder = model_folder / "neurons" / _choose("corpus", corpus, corpora, model_folder)
    return _choose_subfolder("method", method, corpus_folder, holding="neurons.parquet")


def find_rewrites(method_folder: Path) -> tuple[Path, Path]:
    """Return the files of the unmasked and the masked rewrites, given a folder from `find_method`."""
    study = method_folder.parents[4]
    paths = (method_folder.parent / "unmasked.parquet", method_folder / "rewrites.parquet")
    for path in paths:
        _refuse_left_out(study, str(path.relative_to(study)))
    return paths


def find_task_subspace(study: Path | str | None, model: str | None, task: str) -> Path:
    """Return models/<model>/tasks/<task>/subspace.safetensors."""
    pattern = "tasks/*/subspace.safetensors"
    with _explaining_left_out(study, f"{_slug(model)}/tasks/{task}/subspace.safetensors"):
        model_folder = _find_model(study, model, holding=pattern)
        paths = {path.parent.name: path for path in model_folder.glob(pattern)}
        return paths[_choose("task", task, paths, model_folder)]


def find_named_run(name: str, study: Path | None, condition: str) -> Path:
    """Return the folder of `find_run`, given that folder, a model's folder, a study of one model, or a model's name."""
    path = Path(name).expanduser().absolute()
    is_run_folder = (path.parent / "model.json").exists() and (path / "answers.parquet").exists()
    if is_run_folder:
        return path
    is_model_folder = (path / "model.json").exists()
    if is_model_folder:
        return find_run(study=path.parents[1], model=path.name, condition=condition)
    if study:
        return find_run(study, model=name, condition=condition)
    is_study = (path / "models").is_dir() or (RESULTS / name / "models").is_dir()
    if is_study:
        return find_run(study=name, model=None, condition=condition)
    return find_run(_find_study_with(name), model=name, condition=condition)


@contextmanager
def _explaining_left_out(study: Path | str | None, pattern: str) -> Iterator[None]:
    """Explain a missing file, whose path ends with `pattern`, if an export has left it out."""
    folder = find_study(study)
    try:
        yield
    except InputError:
        _refuse_left_out(folder, pattern)
        raise


def _refuse_left_out(study: Path, pattern: str) -> None:
    """Say how to get a file back, if its path ends with `pattern` and an export has left it out."""
    for name, entry in read_manifest(study).get("left_out", {}).items():
        path = study / name
        if path.match(pattern) and not path.exists():
            raise InputError(
                f"{path} {entry['reason']}, and the export has left it out. To make it again, run the study "
                "with that path as its target."
            ) from None


def _slug(model: str | None) -> str:
    """Return a pattern for the model's folder."""
    return "*" if model is None else model.replace("/", "--")


def _find_study_with(model: str) -> Path:
    """Return the one study under results/ that has this model."""
    slug = model.replace("/", "--")
    studies = [folder.parents[1] for folder in RESULTS.glob("*/models/*") if folder.name == slug]
    if len(studies) != 1:
        names = sorted(study.name for study in studies)
        holders = f"the studies {', '.join(names)} all have" if studies else "no study has"
        raise InputError(
            f"{holders} a model {model}. Name its folder, results/<study>/models/<model>, or give --study."
        )
    return studies[0]


def _find_condition(study: Path | str | None, model: str | None, condition: str, holding: str) -> Path:
    model_folder = _find_model(study, model, holding=f"*/{holding}")
    return _choose_subfolder("condition", condition, model_folder, holding)


def _find_model(study: Path | str | None, model: str | None, holding: str) -> Path:
    """Return the model's folder, among those with a file that matches `holding`. Its name has "--" for each "/"."""
    folder = find_study(study) / "models"
    names = [slug.replace("--", "/") for slug in _subfolders_holding(folder, holding)]
    wanted = None if model is None else model.replace("--", "/")
    return folder / _choose("model", wanted, names, folder).replace("/", "--")


def _choose_subfolder(what: str, wanted: str | None, folder: Path, holding: str) -> Path:
    return folder / _choose(what, wanted, _subfolders_holding(folder, holding), folder)


def _subfolders_holding(folder: Path, pattern: str) -> list[str]:
    return [path.relative_to(folder).parts[0] for path in folder.glob(f"*/{pattern}")]


def _choose_file(what: str, wanted: str | None, folder: Path, pattern: str) -> Path:
    paths = {path.stem: path for path in folder.glob(pattern)}
    return paths[_choose(what, wanted, paths, folder)]


def _choose(what: str, wanted: str | None, available: Iterable[str], folder: Path) -> str:
    """Return the wanted name if it is available, or the only one if none is wanted. Messages call it a `what`."""
    names = sorted(set(available))
    if not names:
        raise InputError(f"{folder}: holds no {what} with such results. Run the study first, or name another study.")
    if wanted is None and len(names) == 1:
        return names[0]
    if wanted is not None and wanted in names:
        return wanted
    problem = f"there is more than one {what}" if wanted is None else f"there is no {what} {wanted!r}"
    raise InputError(f"{folder}: {problem}. Name the {what}, one of: {', '.join(names)}.")
