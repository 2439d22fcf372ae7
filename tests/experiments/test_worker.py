from types import SimpleNamespace
from unittest.mock import Mock

from pronounlab.experiments import worker
from pronounlab.experiments.worker import run
from pronounlab.files.records import Step
from pronounlab.models.hub import Checkpoint
from pronounlab.progress import Progress


def test_saved_state_belongs_to_one_code_one_set_of_settings_and_one_content_of_the_inputs(tmp_path, monkeypatch):
    monkeypatch.setattr(Progress, "job", Progress.job)  # which a job sets
    (tmp_path / "pairs").write_text("a")
    files = {"input": {"pairs": [tmp_path / "pairs"]}, "output": {"table": tmp_path / "out.parquet"}, "root": tmp_path}
    step = Step(
        rule="r", function="", wildcards={}, fingerprint="1", settings={"seed": 0}, loading={}, sources={}, **files
    )

    def identity(**changes):
        found = []
        run(step.model_copy(update=changes), lambda job, seed: found.append(job.saved_state("G").identity))
        return found[0]

    first = identity()
    assert identity(machine={"batch_size": 7}) == first
    assert first not in (identity(fingerprint="2"), identity(settings={"seed": 1}))
    (tmp_path / "pairs").write_text("b")
    assert identity() != first


def test_only_jobs_of_one_model_precision_and_engine_share_recordings(folders, tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "_loaded", {})
    monkeypatch.setattr(worker, "gc", Mock())
    checkpoint = Checkpoint.of_folder("mine", str(folders / "llama"))

    def load(checkpoint=checkpoint, precision="float32", code="1", **machine):
        machine |= {"device": "cpu", "store": code and {"limit": None, "code": code}}
        step = SimpleNamespace(loading={"precision": precision}, machine=machine, root=tmp_path / "study")
        return worker._load(checkpoint, step)

    first = load()
    assert first.store.folder == tmp_path / ".recordings"
    assert load(code=None).store is None
    assert load(code="2").store.key != first.store.key

    key = first.store.key
    first.neuron_projection(0).weight.mul_(2)  # as a job might leave it
    assert load().network is not first.network
    assert load(checkpoint._replace(name="renamed"), batch_size=7).store.key == key
    assert load(precision="bfloat16").store.key != key

    others = [
        checkpoint._replace(content="other"),
        checkpoint._replace(base=checkpoint._asdict()),
        Checkpoint("org/model", revision="a"),
        Checkpoint("org/model", revision="b"),
    ]
    keys = {worker.identify_activations(one, {}, "cpu", "1") for one in [checkpoint, *others]}
    assert len(keys) == 1 + len(others)
