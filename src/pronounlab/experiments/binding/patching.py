"""This job patches each source's whole vector into its base at each layer, and finds the pointer on the way."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from pronounlab.engine.devices import retry_on_out_of_memory
from pronounlab.engine.recording import recordings, take_source
from pronounlab.engine.scoring import check_finite
from pronounlab.engine.tokens import Query
from pronounlab.experiments.asking import ask
from pronounlab.experiments.binding.effects import POSITIONS, SITE, at_chosen_sites, hypothesis_effects
from pronounlab.experiments.binding.pointer import NounVectors, fit_centroids, read_pointer
from pronounlab.experiments.job import Job
from pronounlab.files.resuming import SavedState
from pronounlab.methods.answers import with_scores
from pronounlab.models.adapter import LoadedModel
from pronounlab.progress import Progress
from pronounlab.tasks.pronouns.binding import ASKED_NOUN, HALVES, SOURCES, design
from pronounlab.tasks.pronouns.prompts import Prompt
from pronounlab.tasks.pronouns.templates import Templates

ORDER_SOURCES = ("order_source", "control_source")
#: Rows are patched in rounds, after each of which the job can save. A round has a row for so many tokens of a batch.
BATCH_TOKENS_PER_ROW = 64


class Patched(NamedTuple):
    """What patching gives for some rows."""

    scores: np.ndarray  # [rows, positions, sources, layers, options] log-probabilities
    vectors: np.ndarray  # [rows, 3, layers, width]: those of `NounVectors`, with no patch


def run(job: Job, model: LoadedModel, prompt: Prompt, templates: Templates, rows: int, every: int, seed: int) -> None:
    """Write the patched answers, where the pointer points at each layer, and the pointer at its chosen layers."""
    frame = design(templates, job.number("people"), rows, seed)
    layers = range(0, model.layers, every)
    patched = patch(model, prompt, frame, layers, SOURCES, job.saved_state("patches"))
    answers = tabulate(frame, patched.scores, layers, SOURCES, prompt.pronouns)
    readings, pointers = find_pointers(frame, answers, patched.vectors, layers)
    job.write(table=answers, readings=readings, pointers=pointers)


def order_effects(model: LoadedModel, prompt: Prompt, rows: pd.DataFrame, layers: Sequence[int]) -> pd.DataFrame:
    """Return the mean `effect` of `order` on a design's rows, and its standard `error`, by `position` and `layer`."""
    patched = patch(model, prompt, rows, layers, ORDER_SOURCES)
    answers = tabulate(rows, patched.scores, layers, ORDER_SOURCES, prompt.pronouns)
    return hypothesis_effects(answers, "order").groupby(SITE).effect.agg(effect="mean", error="sem").reset_index()


def ask_at_noun(model: LoadedModel, prompt: Prompt, rows: pd.DataFrame, passage: str) -> list[Query]:
    """Return each row's query for one of its passages, with the task sentence's noun as its site."""
    return ask(model, prompt, rows.assign(role=ASKED_NOUN), passage, site="pronoun")


def patch(
    model: LoadedModel,
    prompt: Prompt,
    rows: pd.DataFrame,
    layers: Sequence[int],
    sources: Sequence[str],
    state: SavedState | None = None,
) -> Patched:
    """Patch each of the `sources`, which include ORDER_SOURCES, at both positions and at one layer at a time."""
    saved = state.load() if state else {}
    rounds = [Patched(**saved)] if saved else []
    done = len(saved["scores"]) if saved else 0

    progress = Progress("patching", len(rows) - done)
    round_size = max(1, model.tokens_per_batch // BATCH_TOKENS_PER_ROW)
    for start in range(done, len(rows), round_size):
        round_rows = rows.iloc[start : start + round_size]
        rounds.append(_patch_round(model, prompt, round_rows, layers, sources))
        progress.advance(len(round_rows))
        if state and state.due:
            state.save(_join(rounds)._asdict())
    return _join(rounds)


def _join(rounds: Sequence[Patched]) -> Patched:
    return Patched(*(np.concatenate(parts) for parts in zip(*rounds, strict=True)))


@retry_on_out_of_memory
@torch.no_grad()
def _patch_round(
    model: LoadedModel, prompt: Prompt, rows: pd.DataFrame, layers: Sequence[int], sources: Sequence[str]
) -> Patched:
    """Patch some rows. All of a row's pairs stand in one recording, in which each passage runs once."""
    queries = {}
    for passage in ("base", *sources):
        at_noun = ask_at_noun(model, prompt, rows, passage)
        queries["noun", passage] = at_noun
        queries["last", passage] = [query._replace(site=len(query.context) - 1) for query in at_noun]
    pairs = list(product(range(len(rows)), POSITIONS, sources))
    base_queries = [queries[position, "base"][row] for row, position, _ in pairs]
    source_queries = [queries[position, source][row] for row, position, source in pairs]

    scores = np.empty((len(pairs), len(layers), len(prompt.pronouns)), np.float32)
    base_vectors = np.empty((len(pairs), len(layers), model.width), np.float32)
    source_vectors = np.empty_like(base_vectors)
    for chunk, recording in recordings(model, base_queries, layers, source_queries):
        for indices, batch in recording.batches(np.arange(len(chunk))):
            by_layer = [batch.resume(layer, take_source).cpu() for layer in layers]
            scores[chunk[indices]] = torch.stack(by_layer, dim=1).numpy()
        residuals = recording.caches.residuals
        for index, layer in enumerate(layers):
            base_vectors[chunk, index] = residuals.get(layer, recording.base_sites)[0].float().cpu().numpy()
            source_vectors[chunk, index] = residuals.get(layer, recording.source_sites)[0].float().cpu().numpy()

    def by_row(by_pair: np.ndarray) -> np.ndarray:
        return by_pair.reshape(len(rows), len(POSITIONS), len(sources), *by_pair.shape[1:])

    noun = POSITIONS.index("noun")
    noun_vectors = [by_row(base_vectors)[:, noun, 0]]
    noun_vectors += [by_row(source_vectors)[:, noun, sources.index(source)] for source in ORDER_SOURCES]
    return Patched(by_row(check_finite(model, scores)), np.stack(noun_vectors, axis=1))


def tabulate(
    rows: pd.DataFrame, scores: np.ndarray, layers: Sequence[int], sources: Sequence[str], options: Sequence[str]
) -> pd.DataFrame:
    """Return a line for each row, `position`, `source` and `layer`, with its answer and without the passages."""
    patches = pd.DataFrame(product(POSITIONS, sources, layers), columns=["position", "source", "layer"])
    return with_scores(rows.merge(patches, how="cross"), scores.reshape(-1, len(options)).astype(float), options)


def find_pointers(
    rows: pd.DataFrame, answers: pd.DataFrame, vectors: np.ndarray, layers: Sequence[int]
) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
    """Fit the pointer at each layer, and choose each half's layer by the other half's effect of `order` at the noun.

    The table has a line for each row and `layer`, with the columns of `read_pointer` and whether it is `chosen`. The
    arrays are each half's `layers` and `centroids`, and each row's `NounVectors` at its half's layer.
    """
    effects = hypothesis_effects(answers, "order")
    chosen_layers = at_chosen_sites(effects[effects.position == "noun"]).layer.to_numpy()  # [rows]

    readings = []
    centroids_by_layer = {}
    for index, layer in enumerate(layers):
        noun_vectors = NounVectors(*vectors[:, :, index].swapaxes(0, 1))
        centroids_by_layer[layer] = fit_centroids(rows, noun_vectors)
        reading = read_pointer(rows, noun_vectors, centroids_by_layer[layer])
        variables = rows[["row", "people", "half", "occupation", "place"]]
        readings.append(variables.assign(layer=layer, chosen=chosen_layers == layer, **reading))

    half_layers = [chosen_layers[rows.half == half][0] for half in HALVES]
    centroids = [centroids_by_layer[layer][half] for half, layer in zip(HALVES, half_layers, strict=True)]
    pointers = {"layers": np.array(half_layers), "centroids": np.stack(centroids)}
    layer_indices = [layers.index(layer) for layer in chosen_layers]
    for index, name in enumerate(NounVectors._fields):
        pointers[name] = vectors[np.arange(len(rows)), index, layer_indices]
    return pd.concat(readings, ignore_index=True), pointers
