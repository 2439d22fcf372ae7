from pronounlab.experiments.worker import run
from pronounlab.files.records import Step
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
