"""float32 stays float32, and the self-check tells bfloat16's rounding from a wrong engine."""

import threading

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from pronounlab import InputError, Model
from pronounlab.engine import attention, forward
from pronounlab.engine.loading import load_model
from pronounlab.engine.scoring import score
from pronounlab.engine.tokens import Query
from pronounlab.models.precision import full_float32

TEXT = "The ferry left late, so the cook said that she would wait"
GPU = torch.backends.cuda.matmul
CPU = torch.backends.mkldnn.matmul
LOWERINGS = {
    "as a container does": lambda: setattr(GPU, "allow_tf32", True),
    "for all devices": lambda: torch.set_float32_matmul_precision("medium"),
    "by the newer switch": lambda: setattr(GPU, "fp32_precision", "tf32"),
    "by the newer switch for all": lambda: setattr(torch.backends, "fp32_precision", "tf32"),
}


@pytest.fixture(autouse=True)
def default_switches():
    def reset():
        torch.set_float32_matmul_precision("highest")
        for switch in (GPU, CPU, torch.backends):
            switch.fp32_precision = "none"

    reset()
    yield
    reset()


def read_switches():
    try:
        overall = torch.get_float32_matmul_precision()
    except RuntimeError:
        overall = "mixed"
    return overall, GPU.fp32_precision, CPU.fp32_precision


@pytest.mark.parametrize("lowering", LOWERINGS)
def test_loading_for_a_job_turns_tf32_off(folders, lowering):
    LOWERINGS[lowering]()
    load_model("llama", folders / "llama", device="cpu")
    assert read_switches() == ("highest", "ieee", "ieee")
    assert not GPU.allow_tf32


@pytest.mark.parametrize("lowering", LOWERINGS)
def test_a_borrowed_model_runs_in_float32_and_leaves_the_callers_settings(folders, lowering):
    network = AutoModelForCausalLM.from_pretrained(folders / "llama")
    seen = set()
    network.model.norm.register_forward_hook(lambda *_: seen.add(read_switches()))
    LOWERINGS[lowering]()
    before = read_switches()
    Model(network, AutoTokenizer.from_pretrained(folders / "llama")).score(TEXT)
    assert seen == {("highest", "ieee", "ieee")}
    assert read_switches() == before


def test_a_device_follows_the_switch_for_all_again():
    torch.backends.fp32_precision = "tf32"
    with full_float32():
        pass
    torch.backends.fp32_precision = "ieee"
    assert GPU.fp32_precision == "ieee"


def test_a_thread_that_ends_first_leaves_tf32_off_for_the_other():
    GPU.allow_tf32 = True
    entered = threading.Event()
    may_leave = threading.Event()

    def hold():
        with full_float32():
            entered.set()
            may_leave.wait()

    first = threading.Thread(target=hold)
    first.start()
    entered.wait()
    with full_float32():
        may_leave.set()
        first.join()
        assert not GPU.allow_tf32
    assert GPU.allow_tf32


def test_the_callers_autocast_changes_no_score(folders):
    model = Model.load(folders / "gpt2")
    expected = model.score(TEXT).logp.item()
    with torch.autocast("cpu", torch.bfloat16):
        assert model.score(TEXT).logp.item() == expected


@pytest.fixture(scope="module")
def large_biases(folders, tmp_path_factory):
    """A Qwen2 whose first layer has queries and keys as large as Qwen2.5's, on the slowest rotary dimensions."""
    torch.manual_seed(0)
    config = AutoConfig.for_model(
        "qwen2",
        vocab_size=1024,
        hidden_size=256,
        intermediate_size=256,
        num_hidden_layers=4,
        num_attention_heads=2,
        num_key_value_heads=1,
        initializer_range=0.08,
        rope_parameters={"rope_type": "default", "rope_theta": 1e6},
    )
    network = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).requires_grad_(False)
    first = network.model.layers[0].self_attn
    for projection, bias in ((first.q_proj, 64), (first.k_proj, 168)):
        projection.weight.view(-1, 128, 256)[:, [62, 63, 126, 127]] = 0
        projection.bias.view(-1, 128)[:, [62, 63]] = bias
    folder = tmp_path_factory.mktemp("large-biases")
    network.save_pretrained(folder)
    AutoTokenizer.from_pretrained(folders / "qwen2").save_pretrained(folder)
    return folder


def test_a_qwen_with_large_biases_loads_in_bfloat16_and_scores_as_in_float32(large_biases):
    model = load_model("qwen", large_biases, "bfloat16", "cpu")
    context = tuple(model.tokenizer.encode(TEXT))
    answers = list(range(0, 1024, 64))
    plain = AutoModelForCausalLM.from_pretrained(large_biases, dtype=torch.float32, attn_implementation="eager")
    expected = plain(torch.tensor([context])).logits[0, -1].log_softmax(-1)[answers]
    query = Query(context, tuple((answer,) for answer in answers), len(context) - 1)
    assert score(model, [query])[0] == pytest.approx(expected.tolist(), abs=0.15)


@pytest.mark.parametrize("fault", ["resuming", "the mask", "the scale"])
def test_the_self_check_catches_a_wrong_engine_in_bfloat16(large_biases, monkeypatch, fault):
    attend = attention._attend_by_groups
    faults = {
        "resuming": (forward._StandIn, "forward", lambda self, hidden, *_, **__: hidden),
        "the mask": (attention, "_attend_by_groups", lambda q, k, v, mask, scale: attend(q, k, v, mask * 0, scale)),
        "the scale": (attention, "_attend_by_groups", lambda q, k, v, mask, scale: attend(q, k, v, mask, 1.0)),
    }
    monkeypatch.setattr(*faults[fault])
    with pytest.raises(InputError, match="of their spread"):
        Model.load(large_biases, precision="bfloat16")
