"""The manual's recipe for a new experiment, followed to the letter."""

import re

import pytest

from pronounlab import load_table
from pronounlab.locations import PROJECT


@pytest.mark.slow
def test_an_experiment_takes_its_folder_its_rules_its_defaults_its_name_and_its_keys(project, wheel):
    project.install(wheel)
    page, package = (PROJECT / "docs" / "architecture.md").read_text(), project.package
    (package / "experiments" / "confidence").mkdir()
    (package / "experiments" / "confidence" / "__init__.py").touch()
    for name, code in re.findall(r"```\w+\n# (\S+)\n(.*?)```", page, re.DOTALL):
        (package / name.removeprefix("src/pronounlab/").replace("workflow/", "project/workflow/")).write_text(code)
    defaults = re.search("`(confidence: .*?)`", page)[1]
    edits = {
        "study/registry.py": ('"heads",', '"heads", "confidence",'),
        "study/config.py": (
            "class Condition(",
            "from pronounlab.experiments.confidence.declaration import Keys\nclass Condition(Keys, ",
        ),
        "project/config.yaml": ("\nfidelity:\n", f"\nfidelity:\n  {defaults}\n"),
    }
    for name, (old, new) in edits.items():
        (package / name).write_text((package / name).read_text().replace(old, new))
    project.succeed("fidelity", study={"fidelity": {"stages": ["confidence"], "conditions": []}})
    table = load_table(project.results, "confidence")
    assert (table.distractors.tolist(), set(table.model)) == ([0, 1, 5], {"tiny/llama"})
    assert table.sure.between(0, 1).all()
    assert '<section id="about-confidence"' in (project.results / "report.html").read_text()
