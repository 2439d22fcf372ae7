"""Rewriting sentences into a target gender, unmasked and under keep-only masks (You et al., section 3.3).

`target` is the label that the prompt asks for, and `keep` the label whose neurons the mask keeps. A sentence's
versions are those of the corpus that differ from it in their label alone. They share a `group`.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd

from pronounlab.engine.generation import generate
from pronounlab.engine.messages import Reply
from pronounlab.engine.scoring import score
from pronounlab.engine.tokens import check_lengths, encode, encode_messages
from pronounlab.experiments.job import Job
from pronounlab.experiments.neurons.masking import ALL, keep_only
from pronounlab.experiments.rewriting.settings import Rewriting
from pronounlab.files.artifacts import read_frame
from pronounlab.methods.sampling import generator, stratified
from pronounlab.models.adapter import LoadedModel
from pronounlab.progress import track
from pronounlab.tasks.gender.labels import labels_of
from pronounlab.tasks.gender.prompts import RewritePrompt

NO_NEURONS = pd.DataFrame(columns=["gender", "layer", "neuron"])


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

    Without `neurons` nothing is masked. Each pair is batched as the unmasked run is, so that rounding cannot
    pass for an effect of the mask.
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

    rewrites = []
    version_scores = []
    for keep, target in track(pairs, "masks and targets"):
        with keep_only(model, neurons, keep, settings.kept_gain):
            replies = rewrite(model, prompt, tests.sentence.tolist(), target, settings)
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
    messages = [prompt.ask(sentence, target) for sentence in sentences]
    prompts = encode_messages(model, messages, room=settings.max_new_tokens)
    return generate(model, prompts, settings.max_new_tokens, settings.repetition_penalty)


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
