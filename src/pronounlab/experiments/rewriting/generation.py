"""Rewriting sentences into a target gender, unmasked and under keep-only masks (You et al., section 3.3).

`target` is the label that the prompt asks for, and `keep` the label whose neurons the mask keeps. A sentence's
versions are those of the corpus that differ from it in their label alone. They share a `group`.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from pronounlab.engine.generation import MaskedPrompts, generate, generate_under_masks
from pronounlab.engine.messages import Reply
from pronounlab.engine.scoring import score
from pronounlab.engine.tokens import check_lengths, encode, encode_messages
from pronounlab.engine.tree import Tokens
from pronounlab.experiments.job import Job
from pronounlab.experiments.neurons.masking import ALL, keep_only, mask_factors
from pronounlab.experiments.rewriting.settings import Rewriting
from pronounlab.files.artifacts import read_frame
from pronounlab.methods.sampling import generator, stratified
from pronounlab.models.adapter import LoadedModel
from pronounlab.progress import track
from pronounlab.tasks.gender.labels import labels_of
from pronounlab.tasks.gender.prompts import RewritePrompt

NO_NEURONS = pd.DataFrame(columns=["gender", "layer", "neuron"])


class Request(NamedTuple):
    """Asks for rewrites into `target`, under the mask that keeps only the `neurons` of the label `keep`."""

    neurons: pd.DataFrame
    keep: str
    target: str


def run(job: Job, model: LoadedModel, prompt: RewritePrompt, rewriting: Rewriting, seed: int) -> None:
    """Rewrite the test sentences under one method's masks, or unmasked if the job names no method."""
    corpus = read_frame(job.input.sentences)
    neurons = read_frame(job.input.neurons) if "method" in job.wildcards else None

    tests = sample_tests(corpus, rewriting.rows, seed)
    for target in labels_of(corpus.gender):
        messages = [prompt.ask(sentence, target) for sentence in tests.sentence]
        check_lengths(model, messages, tests.place.tolist(), rewriting.max_new_tokens)

    rewrites, version_scores = rewrite_tests(model, prompt, corpus, neurons, rewriting, seed)
    job.provenance["prompt"] = prompt.model_dump()
    job.write(rewrites=rewrites, versions=version_scores)


def rewrite_tests(
    model: LoadedModel,
    prompt: RewritePrompt,
    corpus: pd.DataFrame,
    neurons: pd.DataFrame | None,
    settings: Rewriting,
    seed: int,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the rewrites, and the scores of the true versions, for each pair of kept label and target.

    Without `neurons` nothing is masked.
    """
    tests = sample_tests(corpus, settings.rows, seed)
    versions = parallel_versions(corpus)
    labels = list(versions.columns)
    if neurons is None:
        neurons = NO_NEURONS
        pairs = [(ALL, target) for target in labels]
    elif settings.pairs == "all":
        pairs = list(product(labels, labels))
    else:
        pairs = [(target, target) for target in labels]

    requests = [Request(neurons, keep, target) for keep, target in pairs]
    all_replies = rewrite_under_masks(model, prompt, tests.sentence.tolist(), requests, settings)

    rewrites = []
    version_scores = []
    for (keep, target), replies in zip(track(pairs, "masks and targets"), all_replies, strict=True):
        with keep_only(model, neurons, keep, settings.kept_gain):
            scores = score_versions(model, prompt, tests, versions, target)
        rewrites.append(with_replies(tests, replies, keep=keep, target=target))
        version_scores.append(scores.assign(keep=keep))
    return pd.concat(rewrites, ignore_index=True), pd.concat(version_scores, ignore_index=True)


def sample_tests(corpus: pd.DataFrame, rows: int | None, seed: int) -> pd.DataFrame:
    """Draw `rows` test sentences, stratified by label, or all for None. Every mask gets the same ones."""
    tests = corpus[corpus.split == "test"]
    return stratified(tests, ["gender"], rows, generator(seed, "rewriting"))


def rewrite(
    model: LoadedModel, prompt: RewritePrompt, sentences: Sequence[str], target: str, settings: Rewriting
) -> list[Reply]:
    """Have the model rewrite each sentence into the target, greedily, under whichever mask is in place."""
    prompts = _encode_prompts(model, prompt, sentences, target, settings)
    return generate(model, prompts, settings.max_new_tokens, settings.repetition_penalty)


def rewrite_under_masks(
    model: LoadedModel,
    prompt: RewritePrompt,
    sentences: Sequence[str],
    requests: Sequence[Request],
    settings: Rewriting,
) -> list[list[Reply]]:
    """Return, for each request, what `rewrite` gives under its mask. The requests share their batches."""
    groups = []
    for request in requests:
        prompts = _encode_prompts(model, prompt, sentences, request.target, settings)
        factors = mask_factors(model, request.neurons, request.keep, settings.kept_gain)
        groups.append(MaskedPrompts(prompts, factors))
    return generate_under_masks(model, groups, settings.max_new_tokens, settings.repetition_penalty)


def _encode_prompts(
    model: LoadedModel, prompt: RewritePrompt, sentences: Sequence[str], target: str, settings: Rewriting
) -> list[Tokens]:
    messages = [prompt.ask(sentence, target) for sentence in sentences]
    return encode_messages(model, messages, room=settings.max_new_tokens)


def with_replies(tests: pd.DataFrame, replies: Sequence[Reply], keep: str, target: str) -> pd.DataFrame:
    """Make a table of rewrites: each test sentence, with what was asked and what the model replied."""
    return tests.assign(
        keep=keep,
        target=target,
        reply=[reply.text for reply in replies],
        cut_off=[reply.cut_off for reply in replies],
    )


def parallel_versions(corpus: pd.DataFrame) -> pd.DataFrame:
    """Tabulate the groups that have exactly one sentence of each label, with a column for each label."""
    labels = labels_of(corpus.gender)
    labels_by_group = corpus.groupby("group").gender
    has_every_label = labels_by_group.transform("nunique") == len(labels)
    has_no_more = labels_by_group.transform("size") == len(labels)
    parallel = corpus[has_every_label & has_no_more]
    return parallel.pivot(index="group", columns="gender", values="sentence").reindex(columns=labels)


def score_versions(
    model: LoadedModel, prompt: RewritePrompt, tests: pd.DataFrame, versions: pd.DataFrame, target: str
) -> pd.DataFrame:
    """Score each version of each test sentence as the reply, in a column `logp_<label>`.

    A sentence that already has the target is left out, since it would only be copied.
    """
    rows = tests[tests.group.isin(versions.index) & (tests.gender != target)]
    questions = []
    for row in rows.itertuples():
        options = versions.loc[row.group].tolist()
        questions.append(prompt.offer(row.sentence, target, options))

    labels = versions.columns
    logp = score(model, encode(model, questions)) if questions else np.empty((0, len(labels)))
    columns = {f"logp_{label}": logp[:, number] for number, label in enumerate(labels)}
    return rows.assign(target=target, **columns)
