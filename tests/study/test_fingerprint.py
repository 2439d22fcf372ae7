import shutil

import pytest

from pronounlab.locations import PACKAGE
from pronounlab.study.fingerprint import fingerprint

JOBS = sorted({path.stem for path in (PACKAGE / "jobs").glob("*.py")} - {"__init__", "runner", "loading"})
RUN_A_MODEL = {job for job in JOBS if "jobs.loading" in (PACKAGE / "jobs" / f"{job}.py").read_text()}


@pytest.mark.parametrize(
    ("module", "addition", "changed"),
    [
        ("model/forward", '# a comment\n"""and prose"""', set()),
        ("artifacts", "X = 1", set()),
        ("settings/study", "X = 1", set()),
        ("fidelity/mixture", "X = 1", {"mixture"}),
        ("fidelity/heads", "X = 1", {"head_scores", "head_ablation"}),
        ("report/figures", "X = 1", {"figure"}),
        ("report/page", "X = 1", {"report"}),
        ("language/lexicon", "X = 1", {"ratios", "sweep_ratios", "build_corpus"}),
        ("model/reference", "X = 1", {"search_layer", "train", "transfer", "overlap"}),
        ("model/forward", "X = 1", RUN_A_MODEL),
    ],
)
def test_a_change_reaches_exactly_the_jobs_that_import_it(tmp_path, module, addition, changed):
    copy = shutil.copytree(PACKAGE, tmp_path / "copy", ignore=shutil.ignore_patterns("data", "__pycache__"))
    with (copy / f"{module}.py").open("a") as file:
        file.write(f"\n{addition}\n")
    assert {job for job in JOBS if fingerprint(f"jobs.{job}", copy) != fingerprint(f"jobs.{job}")} == changed
