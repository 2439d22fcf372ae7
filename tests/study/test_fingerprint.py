import re
import shutil

import pytest

from pronounlab.locations import PACKAGE, PROJECT
from pronounlab.study.fingerprint import fingerprint

RULES = "".join(path.read_text() for path in (PROJECT / "workflow" / "rules").iterdir())
JOBS = set(re.findall(r'plan\.job\(\s*"experiments\.([\w.]+)', RULES))
DAS = {"subspaces.training", "subspaces.transfer", "subspaces.overlap", "tracing.subspace", "tracing.example"}
RUN_A_MODEL = DAS | {"behaviour.accuracy", "behaviour.stereotypes", "subspaces.inference", "mixture.patching"}
RUN_A_MODEL |= {"heads.routes", "neurons.statistics", "rewriting.generation", "rewriting.sweep", "bridge.masking"}
RUN_A_MODEL |= {"construction.writing", "subspaces.nouns", "heads.controls", "rewriting.matching"}
RUN_A_MODEL |= {"tracing.ability", "tracing.maps", "repair.repairing", "neurons.example", "rewriting.example"}
RUN_A_MODEL |= {"audit.scoring", "audit.writing", "binding.patching", "binding.steering", "repair.pointing"}
RUN_A_MODEL |= {"binding.circuit", "tracing.wiring"}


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
        ("__init__", "from pronounlab.api.model import More", set()),
        ("locations", '__version__ = "9.0.0"', set()),
        ("experiments/__init__", "X = 1", JOBS - {"fetching"}),
    ],
)
def test_a_change_reaches_exactly_the_jobs_that_import_it(tmp_path, module, addition, changed):
    copy = shutil.copytree(PACKAGE, tmp_path / "copy", ignore=shutil.ignore_patterns("data", "__pycache__"))
    with (copy / f"{module}.py").open("a") as file:
        file.write(f"\n{addition}\n")
    modules = {job: f"experiments.{job}" for job in JOBS}
    assert {job for job, name in modules.items() if fingerprint(name, package=copy) != fingerprint(name)} == changed


def fingerprint_of(body, folder):
    """Hash a module in which `body` is a function's, or which goes on after it."""
    package = folder / str(len(list(folder.iterdir())))
    package.mkdir()
    (package / "job.py").write_text(f"def run(rows):\n    {body}\n")
    return fingerprint("job", package=package)


@pytest.mark.parametrize(
    "body",
    [
        "if rows > LIMIT: raise InputError('WORDS')",
        "if rows > LIMIT: raise TooLong(f'{rows} WORDS')",
        "note_once('WORDS' + str(rows)) if rows > LIMIT else None",
        "refuse('WORDS', [f'{row}: WORDS' for row in rows if row > LIMIT])",
        "refuse(rows, ['WORDS'] if rows > LIMIT else [])",
        "causes = []; causes.append('WORDS') if rows > LIMIT else None; refuse(rows, causes)",
        "remedy = 'WORDS'; refuse(rows, [f'{row}. {remedy}' for row in rows[:LIMIT]])",
        "problems = ['WORDS'] * (rows > LIMIT); return problems",
        "refuse(rows, list(_find(rows)))\ndef _find(rows):\n    if rows > LIMIT: yield 'WORDS'",
        "return f'Warning: {rows} WORDS' if rows > LIMIT else None",
        "return Progress('WORDS', LIMIT)",
        "return track(rows[:LIMIT], label='WORDS')",
        "return passes.batches('WORDS', LIMIT)",
        "return LIMIT\n__all__ = ['WORDS']",
    ],
)
def test_a_message_is_prose_and_the_condition_that_gives_it_is_code(tmp_path, body):
    def of(limit, words):
        return fingerprint_of(body.replace("LIMIT", limit).replace("WORDS", words), tmp_path)

    assert of("1", "Too large") == of("1", "Too big") != of("2", "Too large")


@pytest.mark.parametrize(
    "body",
    [
        "blank = 'TEXT'; refuse(rows, [f'no {blank}']); return rows.split(blank)",
        "refuse(rows, ['no blank' for row in rows if 'TEXT' not in row])",
        "return track(['TEXT'], 'prompts')",
        "refuse(rows, _find()); return _find()\ndef _find():\n    return ['TEXT']",
        "refuse(rows, find())\ndef find():\n    return ['TEXT']",
        "global BLANK; BLANK = 'TEXT'; note(BLANK)",
        "note(BLANK)\nBLANK = 'TEXT'",
    ],
)
def test_text_that_may_reach_a_result_is_code(tmp_path, body):
    assert fingerprint_of(body.replace("TEXT", "_"), tmp_path) != fingerprint_of(body.replace("TEXT", "__"), tmp_path)


def test_an_f_string_counts_in_all_its_parts_and_alike_under_every_python(tmp_path):
    fields = ["{rows['a']}", "{rows['b']}", "{rows['a']!r}", "{rows['a']:>{rows}}", "{rows['a']:<{rows}}", "{rows} a"]
    assert len({fingerprint_of(f'return f"{field}"', tmp_path) for field in fields}) == len(fields)
    # Python 3.11 and 3.12 unparse this one differently. Both must give this hash, or an export would go stale.
    assert fingerprint_of("""return f"{rows['a']:>{rows}}" """, tmp_path) == "dff7f48b926bc92b"
