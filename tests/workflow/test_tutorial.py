"""The commands of docs/tutorial.md, with a tiny model in the place of the reader's."""

import re
import shlex
import subprocess

from pronounlab.locations import PROJECT

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TUTORIAL = (PROJECT / "docs" / "tutorial.md").read_text(encoding="utf-8")


def follow_tutorial(project, model):
    """Run its commands and save its study file, in their order. Give all that was printed."""
    folder = project.folder
    printed = ""
    for language, block in re.findall(r"(?s)```(sh|yaml)\n(.*?)```", TUTORIAL.replace(MODEL, str(model))):
        if language == "yaml":
            (folder / "study.yaml").write_text(block, encoding="utf-8")
            continue
        for program, *arguments in map(shlex.split, block.splitlines()):
            if program == "cd":
                folder = folder / arguments[0]
                continue
            if program == "snakemake":
                arguments += ["--max-threads", "1"]  # which leaves the other cores to the other tests
            command = [project.python, "-m", program, *arguments]
            result = subprocess.run(command, cwd=folder, env=project.environment, capture_output=True, text=True)
            assert result.returncode == 0, result.stderr[-5000:]
            printed += result.stdout + result.stderr
    return printed


def test_the_tutorial_goes_from_a_model_to_the_report_that_it_describes(folders, project):
    printed = follow_tutorial(project, folders / "llama")
    for start in ("my-study now has", "The results are in", r"\d+ of \d+ jobs"):
        assert re.search(rf"(?m)^{start}.*", TUTORIAL)[0] in printed

    study = project.folder / "my-study"
    paths = re.findall(r"`(results/my-study/.*?)`", TUTORIAL)
    assert "results/my-study/figures/binding.png" in paths
    assert [path for path in paths if not (study / path).exists()] == []

    report = (study / "results" / "my-study" / "report.html").read_text(encoding="utf-8")
    assert re.findall(r"<h2.*?>(.*?)</h2>", report) == re.findall(r"(?m)^### (.*)", TUTORIAL)
