"""Rewriting sentences into a target gender, unmasked and under keep-only masks (section 3.3)."""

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
    """Under one method's masks, or unmasked."""
    corpus, neurons = (
        read_frame(job.input.sentences),
        read_frame(job.input.neurons) if "method" in job.wildcards else None,
    )
    tests = sample_tests(corpus, rewriting.rows, seed)
    for target in labels_of(corpus.gender):
        messages = [prompt.ask(sentence, target) for sentence in tests.sentence]
        check_lengths(model, messages, tests.place.tolist(), rewriting.max_new_tokens)
    rewrites, versions = rewrite_tests(model, prompt, corpus, neurons, rewriting, seed)
    job.provenance["prompt"] = prompt.model_dump()
    job.write(rewrites=rewrites, versions=versions)


def sample_tests(corpus: pd.DataFrame, rows: int | None, seed: int) -> pd.DataFrame:
    return stratified(corpus[corpus.split == "test"], ["gender"], rows, generator(seed, "rewriting"))


def rewrite(
    model: LoadedModel, prompt: RewritePrompt, sentences: Sequence[str], target: str, settings: Rewriting
) -> list[Reply]:
    """Under whichever mask is in place."""
    messages = [prompt.ask(sentence, target) for sentence in sentences]
    prompts = encode_messages(model, messages, room=settings.max_new_tokens)
    return generate(model, prompts, settings.max_new_tokens, settings.repetition_penalty)


def with_replies(tests: pd.DataFrame, replies: Sequence[Reply], keep: str, target: str) -> pd.DataFrame:
    texts, cut_off = zip(*replies, strict=True)
    return tests.assign(keep=keep, target=target, reply=texts, cut_off=cut_off)


def parallel_versions(corpus: pd.DataFrame) -> pd.DataFrame:
    """A row for each group with exactly one sentence of each label, and a column for each label."""
    groups, labels = corpus.groupby("group").gender, labels_of(corpus.gender)
    parallel = corpus[(groups.transform("size") == len(labels)) & (groups.transform("nunique") == len(labels))]
    return parallel.pivot(index="group", columns="gender", values="sentence").reindex(columns=labels)


def score_versions(
    model: LoadedModel, prompt: RewritePrompt, tests: pd.DataFrame, versions: pd.DataFrame, target: str
) -> pd.DataFrame:
    """Each version's log-probability as the reply. A sentence that already has the target would only be copied."""
    rows = tests[tests.group.isin(versions.index) & (tests.gender != target)]
    questions = [prompt.offer(row.sentence, target, versions.loc[row.group].tolist()) for row in rows.itertuples()]
    scores = score(model, encode(model, questions)) if questions else np.empty((0, versions.shape[1]))
    return rows.assign(target=target, **{f"logp_{gender}": scores[:, i] for i, gender in enumerate(versions)})


def rewrite_tests(
    model: LoadedModel,
    prompt: RewritePrompt,
    corpus: pd.DataFrame,
    neurons: pd.DataFrame | None,
    settings: Rewriting,
    seed: int,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rewrites, and the versions' scores, for each pair of kept label and target. Unmasked without `neurons`.

    Each pair is batched as the unmasked run is, so that rounding cannot pass for an effect of the mask.
    """
    tests, versions = sample_tests(corpus, settings.rows, seed), parallel_versions(corpus)
    pairs = [
        (keep, target)
        for keep, target in product([ALL] if neurons is None else versions.columns, versions.columns)
        if settings.pairs == "all" or keep in (ALL, target)
    ]
    rewrites, scores = [], []
    for keep, target in track(pairs, "masks and targets"):
        with keep_only(model, NO_NEURONS if neurons is None else neurons, keep, settings.kept_gain):
            replies = rewrite(model, prompt, tests.sentence.tolist(), target, settings)
            scores.append(score_versions(model, prompt, tests, versions, target).assign(keep=keep))
        rewrites.append(with_replies(tests, replies, keep, target))
    return pd.concat(rewrites, ignore_index=True), pd.concat(scores, ignore_index=True)
