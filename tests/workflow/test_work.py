"""Each job's statement of its rows and passes, held to the tokens that passed the model in the smoke study."""

import inspect
from pathlib import Path

import pandas as pd
from counting import FOLDER, file_name
from tokenizers import Tokenizer

from pronounlab.experiments import sizes, work
from pronounlab.locations import DATA
from pronounlab.study.dry_run import dry_run

#: A statement must lie within this factor of the count. It knows neither the tokens, nor the layer that will be chosen.
FACTOR = 1.75
#: These jobs are planned for three different layers. In a model of four, the search may choose one for all mechanisms.
FACTOR_IF_LAYERS_TIE = {"patch": 3, "transfer": 3}
#: A map's work grows with the square of the tokens after a pair's first difference, which the statement takes as half.
FACTOR_FOR_MAPS = 2
#: pyvene runs a row once for each option that has several tokens, as all three have in the tiny tokenizer.
FACTOR_IN_PYVENE = 3 * FACTOR


def characters_per_token(project):
    """The tiny tokenizer needs more tokens for a sentence than a real one."""
    tokenizer = Tokenizer.from_file(str(next(project.results.rglob("tokenizer.json"))))
    sentences = pd.read_csv(DATA / "corpus.csv").sentence
    encoded = tokenizer.encode_batch(list(sentences), add_special_tokens=False)
    return sentences.str.len().sum() / sum(map(len, encoded))


def allowed_factor(job):
    if job.work.kind == "das" and getattr(job.run.settings, "engine", None) == "pyvene":
        return FACTOR_IN_PYVENE
    if job.rule == "task_maps":
        return FACTOR_FOR_MAPS
    return FACTOR_IF_LAYERS_TIE.get(job.rule, FACTOR)


def test_every_model_job_runs_about_the_tokens_that_it_states(smoke, monkeypatch):
    monkeypatch.chdir(smoke.folder)
    monkeypatch.setattr(sizes, "CHARACTERS_PER_TOKEN", characters_per_token(smoke))
    plan, jobs = dry_run([], [Path("study.yaml")])

    checked = set()
    wrong = {}
    for job in jobs:
        if job.work is None:
            continue
        statement = plan.workflow.get_rule(job.rule).params.job.work
        checked.add(statement.__name__)
        name = file_name(job.rule, job.run.wildcards)
        count = float((FOLDER / name).read_text())
        if job.work.shared and count == 0:  # Planning could not know of an equal training, or of the last layer.
            continue
        ratio = job.work.tokens / count
        too_low = job.work.with_store(stored=[]).tokens / count < 1 / allowed_factor(job)
        # An earlier job may have stored the shared rows.
        spared = sum(one.all_tokens for rows in job.work.shared for one in rows.alone)
        ratio_if_spared = job.work.tokens / (count + spared)
        # All examples share one statement, which is that of the longest.
        # And a random model has no effect whose circuit could be sought.
        may_do_less = statement in (work.example, work.task_circuit)
        too_high = ratio_if_spared > allowed_factor(job) and not may_do_less
        if too_low or too_high:
            wrong[name] = round(ratio, 2)
    assert wrong == {}

    functions = inspect.getmembers(work, inspect.isfunction)
    statements = {name for name, function in functions if function.__annotations__.get("return") is work.Work}
    assert checked == {name for name in statements if not name.startswith("_")}
