import gc

from pronounlab.experiments.job import Job

gc.enable()  # importing the jobs turns it off until one runs


def test_saved_state_belongs_to_one_code_one_set_of_settings_and_one_content_of_the_inputs(tmp_path):
    (tmp_path / "pairs").write_text("a")
    provenance = {"fingerprint": "1", "settings": {"seed": 0}, "inputs": {"pairs": [str(tmp_path / "pairs")]}}

    def identity(machine=None, **changes):
        return Job(provenance | changes, machine or {}).saved_state(tmp_path / "out.parquet", "G").identity

    first = identity()
    assert identity({"batch_size": 7}) == first
    assert first not in (identity(fingerprint="2"), identity(settings={"seed": 1}))
    (tmp_path / "pairs").write_text("b")
    assert identity() != first
