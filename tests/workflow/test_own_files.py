"""What people do to a finished study of their own model and files."""

import os
import re
import shutil
import signal
import time
from collections import Counter

import pytest

from pronounlab import InputError, load_neurons, load_rotation, load_table
from pronounlab.files.artifacts import read_frame, read_metadata

pytestmark = pytest.mark.slow

REWRITES = Counter(ratios=1, matched_ratios=1, judge_neurons=1, publish_neuron_masking=1, publish_claims=1, report=1)
GENERATION = REWRITES + Counter(rewrite_unmasked=1, rewrite_masked=1, rewrite_matched=1, example_rewriting=1)
SELECTION = Counter(select_neurons=1, publish_neurons=1, example_neurons=1)
NEURONS = GENERATION + SELECTION + Counter(neuron_statistics=1, publish_corpus_statistics=1)
FIDELITY = Counter(base_accuracy=1, stereotypes=1, interchange_pairs=1, search_layer=1, best_layers=1, train=3)
FIDELITY += Counter(freeze=3, judge_fidelity=1, publish_base_accuracy=1, publish_stereotypes=1, publish_das=1)
FIDELITY += Counter(positive_control=1, noun_exchange=1, publish_positive_control=1, publish_noun_exchange=1)
FIDELITY += Counter(errors=1, publish_errors=1, example_behaviour=1, example_subspaces=1)
CORPUS = "models/mine/neurons/c"


def replace_by_older(path, old, new):
    """As `mv` or unzip would."""
    text = path.read_text()
    assert old in text
    (other := path.with_name("other")).write_text(text.replace(old, new))
    os.utime(other, (1e9, 1e9))
    other.replace(path)


def wait_for(path, process):
    while not path.exists():
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.05)


def hold_up(project, wheel, rule):
    """The rule's first job waits, after it has read its files, for as long as the file `held` exists."""
    project.install(wheel)
    waiting = f"""
def _load(*arguments, load=_load):
    if {rule!r} in Progress.job and not os.path.exists("once"):
        os.system("touch once held; while [ -e held ]; do sleep 0.05; done")
    return load(*arguments)
"""
    worker = project.package / "experiments" / "worker.py"
    worker.write_text(worker.read_text().replace("if __name__", f"{waiting}\nif __name__"))


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        ("c.csv", " the ", " a ", NEURONS + Counter(corpus=1)),
        ("lexicon.csv", "\nhe,", "\nhee,", REWRITES),
        ("prompt.yaml", "Reword", "Recast", GENERATION),
        ("prompt.yaml", "# A plain-text", "# My", {}),
    ],
)
def test_an_older_file_reruns_what_an_edit_would(own, name, old, new, expected):
    replace_by_older(own.folder / name, old, new)
    assert own.planned() == expected


@pytest.mark.parametrize("by_link", [False, True])
def test_an_earlier_checkpoint_reruns_all_of_the_models_jobs(own, by_link):
    earlier = shutil.copytree(own.folder / "step-2", own.folder / "step-1")
    weights = earlier / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + bytes(4))
    os.utime(weights, (1e9, 1e9))
    if by_link:
        (own.folder / "latest").unlink()
        (own.folder / "latest").symlink_to("step-1")
    else:
        weights.replace(own.folder / "step-2" / weights.name)
    assert own.planned() == NEURONS + FIDELITY + Counter(fetch_model=1)


def test_a_prompt_that_is_edited_while_its_job_runs_is_noticed(own, wheel):
    """By the run's end, or sooner if a masked rewrite has read the newer one."""
    hold_up(own, wheel, "rewrite_unmasked")
    replace_by_older(own.folder / "prompt.yaml", "Reword", "Recast")
    with own.start() as process:
        wait_for(own.folder / "held", process)
        replace_by_older(own.folder / "prompt.yaml", "Recast", "Reform")
        (own.folder / "held").unlink()
        assert re.search("changed while the study ran|answer two prompts", process.communicate()[0])
    assert process.returncode == 1
    assert own.planned()["rewrite_unmasked"] == 1


def test_the_part_that_was_not_asked_for_is_marked_stale(own):
    own.succeed("fidelity", study={"neurons": {"exclusivity": {"min_rate": 0.2}}})
    listed = (own.results / "report.html").read_text().partition('id="stale"')[2].partition("</p>")[0]
    assert "neuron_masking" in listed
    assert "base_accuracy" not in listed


def test_without_snakemakes_folder_a_new_seed_is_noticed(own):
    assert "changed" not in own.status()
    (own.folder / "seed.yaml").write_text("seed: 1")
    assert "settings changed" in own.status("seed.yaml")


def test_a_dropped_stage_takes_its_tables_along(own):
    own.succeed(study={"fidelity": {"stages": ["behaviour"]}})
    with pytest.raises(InputError, match="no table 'das'"):
        load_table(own.results, "das")
    assert not list(own.results.glob("*/das*"))
    assert "train" not in own.planned()


def test_files_that_are_deleted_as_messages_advise_are_made_again(own):
    before = load_neurons(own.results)
    for name in (f"{CORPUS}/exclusivity/neurons.parquet", "models/mine/model.json"):
        (own.results / name).unlink()
    assert {"select_neurons", "fetch_model"} <= set(own.planned())
    own.succeed(own.results.relative_to(own.folder) / CORPUS / "exclusivity/neurons.parquet")
    assert load_neurons(own.results).equals(before)


def test_corpora_with_braces_or_no_ascii_in_their_names_are_read(own):
    names = {"corpus {v2}.csv": "corpus-v2", "корпус.csv": "корпус"}
    for name in names:
        shutil.copy(own.folder / "c.csv", own.folder / name)
    targets = [f"results/smoke/data/corpora/{name}.parquet" for name in names.values()]
    own.succeed(*targets, study={"neurons": {"corpora": list(names)}})
    assert [len(read_frame(own.folder / target)) for target in targets] == [90, 90]


def test_damaged_results_are_named_and_made_again(own):
    table, rotation = own.results / "tables/das.csv", own.results / "models/mine/main/rotations/G.safetensors"
    table.write_text(table.read_text().rsplit("\n", 2)[0] + "\n")
    rotation.write_bytes(rotation.read_bytes()[:-64] + bytes(64))
    with pytest.raises(InputError, match=r"das\.csv is truncated, damaged"):
        load_table(own.results, "das")
    with pytest.raises(InputError, match=r"G\.safetensors is truncated, damaged"):
        load_rotation(own.results, "G")
    assert "1 damaged" in own.status()


def test_status_tells_a_running_job_from_a_dead_one_and_says_how_to_go_on(own, wheel):
    hold_up(own, wheel, "stereotypes")
    (own.results / "models/mine/main/stereotypes.parquet").unlink()
    target = "results/smoke/models/mine/main/stereotypes.parquet"
    with own.start(target) as process:
        wait_for(own.folder / "held", process)
        running = own.status(target)
        os.killpg(process.pid, signal.SIGKILL)
    dead = own.status(target)
    assert "Running: stereotypes" in running
    assert "Time left: about" in running
    assert "Dead (killed, preempted or out of time): stereotypes" in dead
    assert "--unlock" in dead
    own.succeed("--unlock")
    own.succeed(target)


def test_das_without_transfer_gives_a_rotation_that_knows_its_device(own):
    assert load_rotation(own.results, "G").layer == 1
    assert read_metadata(own.results / "models/mine/main/das/G-G.parquet")["device"] == "cpu"
