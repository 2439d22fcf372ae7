from pronounlab.locations import PACKAGE, PROJECT
from pronounlab.study.registry import EXPERIMENTS


def test_the_engine_and_the_methods_know_nothing_of_pronouns():
    paths = [*PACKAGE.glob("engine/*.py"), *PACKAGE.glob("methods/*.py")]
    assert len(paths) > 20
    assert [path.name for path in paths if "pronoun" in path.read_text().lower().replace("pronounlab", "")] == []


def test_each_experiment_has_a_folder_and_a_rule_file():
    rules = {path.stem for path in (PROJECT / "workflow" / "rules").iterdir()} - {"common", "data", "report"}
    assert rules == {path.parent.name for path in PACKAGE.glob("experiments/*/declaration.py")} == set(EXPERIMENTS)
