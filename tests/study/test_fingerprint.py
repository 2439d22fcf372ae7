import re
import shutil

import pytest

from pronounlab.locations import PACKAGE, PROJECT
from pronounlab.study.fingerprint import fingerprint

RULES = "".join(path.read_text() for path in (PROJECT / "workflow" / "rules").iterdir())
JOBS = set(re.findall(r'plan\.job\(\s*"experiments\.([\w.]+)', RULES))
DAS = {"subspaces.training", "subspaces.transfer", "subspaces.overlap", "tasks.subspace", "tasks.example"}
RUN_A_MODEL = DAS | {"behaviour.accuracy", "behaviour.stereotypes", "subspaces.inference", "mixture.patching"}
RUN_A_MODEL |= {"heads.routes", "neurons.statistics", "rewriting.generation", "rewriting.sweep", "bridge.masking"}
RUN_A_MODEL |= {"construction.writing", "subspaces.nouns", "heads.controls", "rewriting.matching"}
RUN_A_MODEL |= {"tasks.ability", "tasks.maps", "repair.repairing", "neurons.example", "rewriting.example"}


@pytest.mark.parametrize(
    ("module", "addition", "changed"),
    [
        ("engine/forward", '# a comment\n"""and prose"""', set()),
        ("files/artifacts", "X = 1", set()),
        ("files/reading", "X = 1", set()),
        ("models/families", "X = 1", set()),
        ("study/config", "X = 1", set()),
        ("report/page", "X = 1", set()),
        ("experiments/heads/figures", "X = 1", set()),
        ("experiments/mixture/fitting", "X = 1", {"mixture.fitting"}),
        ("experiments/mixture/__init__", "X = 1", {"mixture.fitting", "mixture.patching", "mixture.rivals"}),
        ("experiments/heads/routes", "X = 1", {"heads.routes", "heads.controls"}),
        ("engine/reference", "X = 1", DAS),
        ("engine/forward", "X = 1", RUN_A_MODEL),
        ("__init__", "X = 1", JOBS - {"fetching"}),
    ],
)
def test_a_change_reaches_exactly_the_jobs_that_import_it(tmp_path, module, addition, changed):
    copy = shutil.copytree(PACKAGE, tmp_path / "copy", ignore=shutil.ignore_patterns("data", "__pycache__"))
    with (copy / f"{module}.py").open("a") as file:
        file.write(f"\n{addition}\n")
    modules = {job: f"experiments.{job}" for job in JOBS}
    assert {job for job, name in modules.items() if fingerprint(name, package=copy) != fingerprint(name)} == changed


def test_a_message_is_prose_and_the_condition_that_raises_it_is_code(tmp_path):
    def of(limit, message):
        (package := tmp_path / f"{limit}-{message}").mkdir()
        (package / "job.py").write_text(f"if x > {limit}:\n    raise InputError('{message}')")
        return fingerprint("job", package=package)

    assert of(1, "Too large") == of(1, "Too big") != of(2, "Too large")
