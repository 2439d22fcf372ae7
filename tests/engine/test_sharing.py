"""Recordings that pass through the store equal those that do not, and no token runs twice."""

import shutil
import threading
from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pretend_cards
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pronounlab.engine import sharing
from pronounlab.engine.forward import EMBEDDINGS, hooked
from pronounlab.engine.loading import load_model
from pronounlab.engine.recording import KEYS_PER_TOKEN, Recording, take_source
from pronounlab.engine.scoring import score
from pronounlab.engine.sites import read_sites
from pronounlab.engine.tokens import Query
from pronounlab.engine.widening import in_float32
from pronounlab.files import store as stores
from pronounlab.files.store import Store
from pronounlab.models.adapter import Sharing
from pronounlab.models.lora import new_adapter

OPTIONS = ((7,), (8, 9))


def some_rows(count, seed=0, site=9):
    """Bases and sources of 10 tokens, of which many begin alike."""
    rng = np.random.default_rng(seed)
    contexts = np.hstack([rng.integers(5, 7, (2 * count, 4)), rng.integers(5, 90, (2 * count, 6))])
    queries = [Query(tuple(context), OPTIONS, site) for context in contexts.tolist()]
    return queries[:count], queries[count:]


def with_store(model, folder, limit=None, key="model", batch_size=32):
    """The model as a new job gets it."""
    return replace(model, sharing=Sharing(Store(folder, key, limit), model.state), tokens_per_batch=batch_size)


@contextmanager
def counting(model):
    """List the tokens that enter the first block in each pass. A hook would turn the store off."""
    first = model.blocks[0]
    forward = type(first).forward
    counts = []

    def count(block, hidden, *inputs, **options):
        if block is first:
            counts.append(hidden.shape[1])
        return forward(block, hidden, *inputs, **options)

    with patch.object(type(first), "forward", count):
        yield counts


def tokens_run(model, bases, sources, layer=1):
    with counting(model) as counts:
        assert Recording(model, bases, [layer], sources).caches
    return sum(counts)


def assert_as_without_store(model, bases, sources, layer=1, tolerance=1e-5):
    shared = Recording(model, bases, [layer], sources).caches
    alone = Recording(replace(model, sharing=None), bases, [layer], sources).caches
    for shared_cache, cache in zip(shared, alone, strict=True):
        torch.testing.assert_close(shared_cache.tensors, cache.tensors, atol=tolerance, rtol=tolerance)


def stored_bytes(folder):
    return sum(path.stat().st_size for path in folder.glob("model*"))


@pytest.mark.parametrize("site", [3, 9])
def test_a_job_at_another_layer_runs_nothing_and_gets_what_plain_hooks_give(model, plain, tmp_path, site):
    bases, sources = some_rows(8, site=site)
    assert tokens_run(with_store(model, tmp_path), bases, sources, layer=model.layers - 1) > 0

    later = with_store(model, tmp_path)
    for layer in range(EMBEDDINGS, model.layers):
        assert tokens_run(later, bases[::-2], sources[::-2], layer) == 0

    base = bases[0]
    ((_, batch),) = Recording(later, [base], [1], sources[:1]).batches(np.arange(1))
    block = plain.base_model.get_submodule(model.family.blocks)[1]
    outputs = []
    with hooked(outputs={block: outputs.append}):
        plain(torch.tensor([sources[0].context]))
    with hooked(outputs={block: lambda stream: stream.index_copy(1, torch.tensor([site]), outputs[0][:, [site]])}):
        expected = plain(torch.tensor([base.context])).logits[0, -1].log_softmax(-1)[7]
    assert batch.resume(1, take_source)[0, 0].item() == pytest.approx(expected.item(), abs=1e-4)


def test_only_the_tokens_after_a_stored_prefix_run(llama, tmp_path):
    bases, _ = some_rows(6)
    tokens_run(with_store(llama, tmp_path), bases, [])
    branched = [base._replace(context=(*base.context[:8], 95, 96)) for base in bases]
    # Each has two new tokens, and the first of its second option.
    assert tokens_run(with_store(llama, tmp_path, batch_size=100), branched, []) == 3 * len(bases)
    assert_as_without_store(with_store(llama, tmp_path), branched, [])


def test_reading_the_sites_of_recorded_rows_runs_nothing(llama, tmp_path):
    bases, sources = some_rows(4)
    tokens_run(with_store(llama, tmp_path), bases, sources)
    with counting(llama) as counts:
        vectors = read_sites(with_store(llama, tmp_path), [*sources, *bases], "residual")
    assert counts == []
    torch.testing.assert_close(vectors, read_sites(llama, [*sources, *bases], "residual"), atol=1e-5, rtol=0)


JOBS = st.tuples(st.sets(st.integers(0, 7), min_size=1), st.sampled_from([0, 4, 9]), st.integers(-1, 3))


@settings(max_examples=6)
@given(st.lists(JOBS, min_size=2, max_size=3), st.sampled_from([None, 3e4]), st.sampled_from([7, 64]), st.randoms())
def test_any_jobs_in_any_order_get_their_own_recordings(llama, tmp_path_factory, jobs, limit, batch_size, random):
    folder = tmp_path_factory.mktemp("store")
    for rows, site, layer in jobs:
        bases, sources = some_rows(8, site=site)
        job = with_store(llama, folder, limit, batch_size=batch_size)
        assert_as_without_store(job, [bases[row] for row in rows], [sources[row] for row in rows], layer)
        assert stored_bytes(folder) <= (limit or np.inf)
        for path in random.sample(list(folder.iterdir()), 1):
            path.unlink()


def test_bfloat16_comes_back_as_it_was_and_its_float32_copy_has_no_store(folders, tmp_path):
    narrow = load_model("llama", folders / "llama", "bfloat16", device="cpu")
    bases, sources = some_rows(4)
    made = Recording(with_store(narrow, tmp_path), bases, [1], sources).caches
    later = with_store(narrow, tmp_path)
    assert tokens_run(later, bases, sources) == 0
    for first, second in zip(made, Recording(later, bases, [1], sources).caches, strict=True):
        torch.testing.assert_close(first.tensors, second.tensors, atol=0, rtol=0)
    assert_as_without_store(later, bases, sources, tolerance=0.05)
    assert in_float32(later).store is None


def test_a_model_on_two_cards_gets_each_layer_back_on_its_card(llama, folders, tmp_path, monkeypatch):
    bases, sources = some_rows(2)

    def resume(model, layer):
        ((_, batch),) = Recording(model, bases, [layer], sources).batches(np.arange(2))
        return batch.resume(layer, take_source).cpu()

    expected = [resume(llama, layer) for layer in (0, 2)]
    model = load_model("llama", folders / "llama", device="cpu")
    constructors, operations = pretend_cards.install(monkeypatch.setattr)
    with constructors, operations:
        job = with_store(pretend_cards.shard(model), tmp_path, batch_size=24)
        scores = [resume(job, layer) for layer in (0, 2)]
    assert job.store.read_count > 0
    torch.testing.assert_close(scores, expected, atol=1e-4, rtol=0)


def test_a_changed_model_neither_reads_nor_writes(folders, tmp_path):
    job = with_store(load_model("llama", folders / "llama", device="cpu"), tmp_path)
    bases, sources = some_rows(4)
    tokens_run(job, bases[:2], sources[:2])
    score(job, bases)
    files = set(tmp_path.iterdir())

    changes = [
        hooked(outputs={job.mlp(0): torch.zeros_like}),
        hooked(inputs={job.neuron_projection(0): torch.zeros_like}),
        patch.object(job.mlp(0), "forward", torch.zeros_like),
        new_adapter(job, [0], rank=2, seed=0),
    ]
    for change in changes:
        assert job.store is not None
        with change:
            assert job.store is None
            assert_as_without_store(job, bases, sources)
    job.neuron_projection(0).weight.mul_(2)
    assert_as_without_store(job, bases, sources)
    assert set(tmp_path.iterdir()) == files


def test_another_models_files_serve_nothing_even_under_this_ones_name(llama, tmp_path):
    bases, sources = some_rows(4)
    cold = tokens_run(with_store(llama, tmp_path, key="other"), bases, sources)
    for path in tmp_path.glob("other*"):
        path.rename(path.with_name(path.name.replace("other", "model")))
    assert tokens_run(with_store(llama, tmp_path), bases, sources) == cold


def test_the_folder_may_be_deleted_between_any_two_passes(llama, tmp_path, monkeypatch):
    folder = tmp_path / "store"
    bases, sources = some_rows(8)
    job = with_store(llama, folder)
    tokens_run(job, bases[:4], sources[:4])
    forward = sharing.forward
    monkeypatch.setattr(sharing, "forward", lambda *given: shutil.rmtree(folder) or forward(*given))
    assert_as_without_store(job, bases, sources)
    assert not job.store.is_read_only


def test_a_folder_that_cannot_be_made_costs_only_the_saving(llama, tmp_path, capsys):
    (tmp_path / "file").touch()
    assert_as_without_store(with_store(llama, tmp_path / "file" / "store"), *some_rows(8))
    assert capsys.readouterr().err.count("adds no more") == 1


def test_a_job_runs_the_other_rows_and_then_waits_for_those_that_another_is_running(llama, tmp_path):
    bases, sources = some_rows(8)
    tokens_run(with_store(llama, tmp_path / "finished"), bases[:4], sources[:4])
    shutil.copytree(tmp_path / "finished", tmp_path / "after")
    one_after_the_other = tokens_run(with_store(llama, tmp_path / "after"), bases, sources)

    other_job = Store(tmp_path / "shared", "model")
    claimed, _ = sharing._hash_prefixes(Recording(llama, bases[:4], [1], sources[:4]).tree, other_job.key)
    finish = threading.Timer(0.3, shutil.copytree, [tmp_path / "finished", other_job.folder], {"dirs_exist_ok": True})
    with other_job.claim(claimed):
        finish.start()
        at_once = tokens_run(with_store(llama, other_job.folder, batch_size=1000), bases, sources)
    finish.join()
    # It runs again at most what the rows have in common, which is the tree of their first four tokens.
    assert at_once <= one_after_the_other + 2 + 4 + 8 + 16
    assert at_once < 0.7 * tokens_run(llama, bases, sources)
    assert_as_without_store(with_store(llama, other_job.folder), bases, sources)


def test_a_job_stops_waiting_for_one_that_hangs(llama, tmp_path, monkeypatch):
    monkeypatch.setattr(sharing, "LONGEST_WAIT", 0)
    bases, sources = some_rows(2)
    hanging_job = Store(tmp_path, "model")
    claimed, _ = sharing._hash_prefixes(Recording(llama, bases, [1], sources).tree, hanging_job.key)
    with hanging_job.claim(claimed):
        assert_as_without_store(with_store(llama, tmp_path), bases, sources)


def test_a_job_stops_writing_to_a_disk_that_is_slower_than_the_model(llama, tmp_path, monkeypatch, capsys):
    clock = SimpleNamespace(now=0.0)
    write_vectors = stores.write_vectors

    def write_slowly(*given):
        clock.now += stores.MOST_LOST_SECONDS
        write_vectors(*given)

    monkeypatch.setattr(stores, "write_vectors", write_slowly)
    monkeypatch.setattr(sharing, "time", SimpleNamespace(monotonic=lambda: clock.now))
    assert_as_without_store(with_store(llama, tmp_path), *some_rows(8))
    assert len(list(tmp_path.glob("*.vectors"))) == 2  # the first pass's streams, and its keys and values
    assert "slower than recording" in capsys.readouterr().err


def test_keys_that_rows_share_count_in_every_pass(llama):
    """Forty rows share 160 tokens and have 8 more each. A pass may hold 200 keys, so it has room for five."""
    shared = (5,) * 160
    bases = [Query((*shared, *[10 + row] * 9), ((7,),), site=168) for row in range(40)]
    batches = [batch for _, batch in Recording(llama, bases, [1]).batches(np.arange(40), 200 // KEYS_PER_TOKEN)]
    assert [len(batch.past) for batch in batches] == [200] * 8
