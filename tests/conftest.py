import os

os.environ["HF_HUB_OFFLINE"] = "1"  # before anything imports huggingface_hub

import gc
from collections import defaultdict
from functools import cache

import pytest
import torch
import yaml
from hypothesis import settings
from transformers import AutoModelForCausalLM

from pronounlab.engine.loading import load_model
from pronounlab.locations import DEFAULTS
from pronounlab.models.catalogue import TINY_FAMILIES
from pronounlab.models.tiny import build_tiny
from pronounlab.study.config import read_study
from pronounlab.tasks import sources
from pronounlab.tasks.pronouns.designs import design_pairs
from pronounlab.tasks.pronouns.pairs import draw_pairs, to_stored
from pronounlab.tasks.pronouns.readers import read_prompt, read_templates

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)  # tiny models only lose by more


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("tiny")
    for family in TINY_FAMILIES:
        build_tiny(family, root / family)
    return root


QUICK = ("llama", "gemma2", "gpt2")
#: These tests' cases vary what all families have in common, such as the batch or the layer. So the QUICK families run
#: every case, and each other family runs every third, starting one later than the family before.
CASES_IN_TURN = (
    "test_logits_and_gradients_equal_pyvene",
    "test_the_hard_mask_equals_a_projection_whatever_the_batch_and_budget",
    "test_whole_vector_patches_equal_a_plain_hook",
    "test_scores_equal_plain_transformers",
    "test_patches_and_ablations_equal_a_plain_hook",
    "test_masked_replies_equal_plain_greedy_generation",
    "test_sums_equal_those_over_each_sentence_alone",
    "test_sums_over_sentences_equal_those_of_each_sentences_own_mean",
    "test_each_effect_is_that_of_plain_hooks",
)
TURNS = 3


def pytest_addoption(parser):
    parser.addoption("--every-case", action="store_true", help="run every case of every test on every family")
    parser.addoption(
        "--in-full",
        action="append",
        metavar="PATH",
        help="run all tests under this path, and elsewhere only the quick ones, with Llama for all families",
    )


def pytest_collection_modifyitems(config, items):
    left_out = set()
    if not config.getoption("--every-case"):
        left_out.update(find_other_turns(items))
    if config.getoption("--in-full"):
        in_full = tuple(config.getoption("--in-full"))
        left_out.update(item for item in items if not item.nodeid.startswith(in_full) and not is_quick_on_llama(item))
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


def pytest_collection_finish():
    """Keep the garbage collector from walking through the libraries again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


def is_quick_on_llama(item):
    return not item.get_closest_marker("slow") and "gemma2" not in item.name and "gpt2" not in item.name


def find_other_turns(items):
    """Return the cases that it is another family's turn to run."""
    cases = defaultdict(list)
    for item in items:
        if item.originalname in CASES_IN_TURN and item.callspec.params["family"] not in QUICK:
            cases[item.path, item.originalname, item.callspec.params["family"]].append(item)

    left_out = []
    for (_, _, family), family_cases in cases.items():
        turns = min(TURNS, len(family_cases))
        turn = TINY_FAMILIES.index(family) % turns
        left_out += [item for number, item in enumerate(family_cases) if number % turns != turn]
    return left_out


@pytest.fixture(
    scope="session",
    params=[pytest.param(name, marks=[] if name in QUICK else pytest.mark.slow) for name in TINY_FAMILIES],
)
def family(request):
    return request.param


@pytest.fixture
def dense(family):
    if family in ("olmoe", "mixtral", "qwen3_moe"):
        pytest.skip("experts have no one set of neurons")


@pytest.fixture(scope="session")
def model(folders, family):
    return load_model(family, folders / family, device="cpu")


@pytest.fixture(scope="session")
def plain(folders, family):
    """The same weights in plain transformers, untouched by pronounlab."""
    network = AutoModelForCausalLM.from_pretrained(folders / family, attn_implementation="eager")
    return network.eval().requires_grad_(False)


@pytest.fixture(scope="session")
def llama(folders):
    return load_model("llama", folders / "llama", device="cpu")


@pytest.fixture(scope="session")
def templates():
    return read_templates(sources.TEMPLATES["builtin"])


@pytest.fixture(scope="session")
def prompts():
    return {name: read_prompt(path) for name, path in sources.PROMPTS.items()}


@pytest.fixture
def config():
    return yaml.safe_load(DEFAULTS.read_text())


@pytest.fixture(scope="session")
def defaults():
    return read_study(yaml.safe_load(DEFAULTS.read_text()))


@pytest.fixture(scope="session")
def stored(templates, defaults):
    """A protocol's datasets, with the three pronouns dealt out as stereotypes."""
    stereotypes = {name: ("he", "she", "they")[index % 3] for index, name in enumerate(templates.occupations)}
    split = defaults.conditions["main"].split
    return cache(lambda protocol: to_stored(templates, design_pairs(templates, stereotypes, protocol, split, 0)))


@pytest.fixture(scope="session")
def pairs(stored):
    return stored("table1")


@pytest.fixture(scope="session")
def draw(templates, stored):
    def sample(split, rows, mechanisms="GRS", protocol="table1"):
        return draw_pairs(templates, stored(protocol), [split], rows, 0, mechanisms)

    return sample
