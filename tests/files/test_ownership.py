"""A study deletes and replaces only what it wrote."""

import pytest

from pronounlab.files.artifacts import write_json, write_text
from pronounlab.files.digests import digest_file
from pronounlab.files.ownership import keep_users_files, record_published, remove_dropped
from pronounlab.files.records import record_of


def publish(study, *names):
    """Write files and their record, as one job does."""
    for name in names:
        write_text(f"the study's {name}", study / name)
    made = {name: digest_file(study / name) for name in names}
    write_json({"made": made}, record_of(study, study / names[0]))


def contents(study, *folders):
    paths = [path for folder in folders for path in (study / folder).rglob("*") if path.is_file()]
    return {str(path.relative_to(study)): path.read_text() for path in paths}


def test_only_dropped_files_that_are_as_the_study_wrote_them_are_deleted(tmp_path, capsys):
    publish(tmp_path, "tables/errors.csv")
    publish(tmp_path, "tables/das.csv", "tables/das.tex", "figures/das.pdf")
    publish(tmp_path, "models/m/das.txt")
    users = {"tables/das.tex": "edited", "tables/ratings.csv": "mine", "figures/overlap.pdf": "mine"}
    for name, text in users.items():
        write_text(text, tmp_path / name)
    remove_dropped(tmp_path, ["tables/errors.csv"])
    left = contents(tmp_path, "tables", "figures", "models")
    assert left.keys() == {*users, "tables/errors.csv", "models/m/das.txt"}
    assert "das.tex is no longer part of the study" in capsys.readouterr().err


def test_a_figure_that_its_job_no_longer_draws_is_deleted_unless_it_was_edited(tmp_path):
    names = ["tables/das.csv", "figures/steps.pdf", "figures/steps.png"]
    publish(tmp_path, *names)
    write_text("edited", tmp_path / "figures/steps.png")
    record_published(tmp_path, names)
    publish(tmp_path, "tables/das.csv")
    remove_dropped(tmp_path, ["tables/das.csv"])
    assert contents(tmp_path, "figures") == {"figures/steps.png": "edited"}


@pytest.mark.parametrize("users_json", ["[1]", '{"by": "me"}', "no JSON"])
def test_what_the_user_put_in_a_jobs_way_is_copied_once(tmp_path, users_json):
    publish(tmp_path, "tables/das.csv", "tables/das.tex")
    write_json({"from": "a job that was killed before its record"}, tmp_path / "provenance/das.json")
    users = {"tables/das.tex": "edited", "provenance/errors.json": users_json, "data/corpus/notes.txt": "notes"}
    for name, text in users.items():
        write_text(text, tmp_path / name)
    outputs = ["tables/das.csv", "tables/das.tex", "tables/new.csv", "data/corpus"]
    outputs += ["provenance/das.json", "provenance/errors.json"]
    for _ in range(2):
        keep_users_files(tmp_path, [tmp_path / name for name in outputs])
    assert sorted(contents(tmp_path, "kept").values()) == sorted(users.values())
