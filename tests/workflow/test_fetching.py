"""The jobs that download, against a stand-in for the hub."""

import re
import shutil
from itertools import accumulate

import pytest
from localhub import COMMIT, serve

from pronounlab.files.artifacts import read_metadata

pytestmark = pytest.mark.slow

LATER = "1a7e" * 10


def test_a_corpus_stays_at_the_revision_of_its_first_fetch(project):
    study = {"neurons": {"corpora": ["gc-gender"]}}
    target = "results/smoke/data/downloads/gc-gender"
    folder = project.folder / target
    first = {"uzw/GCGender": {"train.csv": b"first"}}
    with serve(first) as address:
        project.use_hub(address)
        project.succeed(target, study=study)

    shutil.rmtree(folder)
    shutil.rmtree(project.folder / "hub")
    with serve({"uzw/GCGender": {"train.csv": b"later"}}, commit=LATER, history={COMMIT: first}) as address:
        project.use_hub(address)
        project.succeed(target, study=study)
        assert (folder / "train.csv").read_bytes() == b"first"
        assert read_metadata(folder.with_suffix(".json"))["revision"] == COMMIT

        folder.with_suffix(".json").unlink()
        project.succeed(target, study=study)
        assert (folder / "train.csv").read_bytes() == b"later"


def test_two_models_download_at_a_time_and_a_local_one_does_not_wait(project, folders):
    files = {path.name: path.read_bytes() for path in (folders / "gpt2").iterdir()}
    names = ["someone/a", "someone/b", "someone/c"]
    study = {"fidelity": {"models": [*names, {"name": "mine", "path": str(folders / "gpt2")}]}}
    targets = [f"results/smoke/models/{name.replace('/', '--')}/model.json" for name in [*names, "mine"]]
    with serve(dict.fromkeys(names, files)) as address:
        project.use_hub(address)
        output = project.succeed(*targets, "--cores=8", study=study)

    events = re.findall(r"(?m)^(localrule fetch_model|Finished jobid)", output)
    running = accumulate(-1 if event == "Finished jobid" else 1 for event in events)
    assert max(running) == 3
    assert "model=mine" in output.partition("Finished jobid")[0].partition("localrule fetch_model")[2]
