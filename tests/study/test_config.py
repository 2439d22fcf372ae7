import pytest

from pronounlab.errors import InputError
from pronounlab.study.checks import check_config_file
from pronounlab.study.config import merge, read_study
from pronounlab.study.registry import EXPERIMENTS


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sede": 1}, "unknown key 'sede'. The nearest valid one is 'seed'"),
        ({"fidelity": {"search": {"epoch": 1}}}, "fidelity.search: unknown key 'epoch'.* 'epochs'"),
        ({"fidelity": {"conditions": [{"name": "a", "cite": "response"}]}}, r"conditions\[0\]: .*'cite'.* 'site'"),
        ({"neurons": {"models": [{"name": "a", "pth": "b"}]}}, r"neurons.models\[0\]: .*'pth'.* 'path'"),
        ({"fidelity": {"site": "end"}}, "fidelity.site: should be 'pronoun' or 'response', not 'end'"),
        ({"fidelity": {"heads": {"top": 0}}}, "fidelity.heads.top: should be greater than 0"),
        ({"fidelity": {"behaviour": {"distractors": [6]}}}, r"distractors\[0\]: should be less than or equal to 5"),
        ({"fidelity": {"split": {"test": 0.8}}}, "fidelity.split: .*nothing for training"),
        ({"fidelity": {"models": "a/b"}}, "fidelity.models: should be a valid list"),
        ({"fidelity": {"models": ["a/b", "a/b"]}}, "two entries are named 'a/b'"),
        ({"fidelity": {"conditions": [{"name": "main"}]}}, "'main' is taken"),
        ({"fidelity": {"conditions": [{"site": "response"}]}}, "name: this key is needed"),
        ({"fidelity": {"search": {"rows": True}}}, "fidelity.search.rows: should be a valid integer"),
        ({"neurons": {"corpora": [{"name": "mine"}]}}, "'mine' needs a `path`"),
        ({"neurons": {"sweep": {"corpora": ["gcgender"]}}}, "sweep.corpora has 'gcgender'"),
        ({"neurons": {"construction": {"corpora": [{"name": "a", "terms": "builtin"}]}}}, "name one writer"),
        ({"neurons": {"construction": {"corpora": [{"name": "a"}]}}}, "either `neutralise`"),
        ({"neurons": {"construction": {"endpoint": {"model": "a"}}}}, "needs both its `url` and its `model`"),
        ({"study": "../up"}, "study: '../up' cannot be a folder's name"),
    ],
)
def test_a_mistake_names_its_key(config, change, message):
    with pytest.raises(InputError, match=message):
        read_study(merge(config, change))


def test_a_condition_overrides_only_what_it_names(config):
    condition = {"name": "other", "seed": 7, "search": {"rows": 5}, "stages": ["search"]}
    study = read_study(merge(config, {"engine": "pyvene", "fidelity": {"site": "response", "conditions": [condition]}}))
    main, other = study.conditions.values()
    assert (main.seed, main.search.rows) == (0, 1000)
    assert (other.seed, other.search.rows, other.search.epochs) == (7, 5, 3)
    assert (other.site, other.engine, other.stages) == ("response", "pyvene", ["search"])


def test_entries_may_be_ids_paths_or_mappings(config):
    models = ["org/Some-1.5B", "./runs/step 900", {"name": "mine", "path": "x"}]
    neurons = read_study(merge(config, {"neurons": {"models": models, "corpora": ["builtin", "my data.csv"]}})).neurons
    assert [(m.slug, str(m.path)) for m in neurons.models] == [
        ("org--Some-1.5B", "None"),
        ("step-900", "runs/step 900"),
        ("mine", "x"),
    ]
    assert [(c.name, str(c.path)) for c in neurons.corpora] == [("builtin", "None"), ("my-data", "my data.csv")]


@pytest.mark.parametrize(
    "endpoint", [{"url": "http://me:sk-secret@127.0.0.1/v1"}, {"key_variable": "sk-secret"}, {"api_key": "sk-secret"}]
)
def test_a_key_in_the_config_is_refused_and_not_repeated(config, endpoint):
    with pytest.raises(InputError, match=r"neurons\.construction\.endpoint") as error:
        read_study(merge(config, {"neurons": {"construction": {"endpoint": endpoint}}}))
    assert "sk-secret" not in str(error.value)


@pytest.mark.parametrize(
    ("change", "stages"), [({"site": "response"}, ["das"]), ({"prompt": "cloze"}, ["das", "heads"])]
)
def test_a_condition_does_not_repeat_a_stage_that_it_cannot_change(config, change, stages):
    study = read_study(
        merge(config, {"fidelity": {"stages": ["das", "heads"], "conditions": [{"name": "b", **change}]}})
    )
    assert study.conditions["b"].stages == stages


def test_each_experiments_keys_are_among_the_settings_of_its_part(config):
    study = read_study(config)
    for experiment in EXPERIMENTS.values():
        if experiment.keys:
            assert all(isinstance(settings, experiment.keys) for settings in study.settings_of(experiment.part))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"seed: 1\n'seed': 2\n", "line 2: the key 'seed' stands twice"),
        (b"fidelity:\n  conditions:\n    - name: a\n      name: b\n", "line 4: the key 'name' stands twice"),
        ("study: caf\u00e9".encode("latin-1"), "reads only UTF-8"),
    ],
)
def test_a_file_that_snakemake_would_misread_is_refused(tmp_path, content, message):
    (tmp_path / "study.yaml").write_bytes(content)
    with pytest.raises(InputError, match=message):
        check_config_file(tmp_path / "study.yaml")


@pytest.mark.parametrize("content", ["", "a: &a {rows: 1}\nb: {<<: *a, rows: 2}", "a: &a [*a]", '{\n\t"seed": 1\n}'])
def test_anchors_and_json_are_no_repeated_keys(tmp_path, content):
    (tmp_path / "study.yaml").write_text(content)
    check_config_file(tmp_path / "study.yaml")
