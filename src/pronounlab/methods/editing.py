"""Scaling and ablating sites, neurons and subspaces, at every token or at one.

A sublayer's output is what it adds to the residual stream, which on families such as OLMo-2 and Gemma-2 comes after a
norm. Single heads and neurons are scaled before that norm, as a change of their weights would scale them. The norm
would undo a factor that all of a layer's heads or neurons share, so such a factor goes to the sublayer's output.
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from pronounlab.engine.generation import scaled_neurons
from pronounlab.engine.scoring import score
from pronounlab.engine.sites import Activation, hooked_at
from pronounlab.engine.tokens import Query
from pronounlab.engine.words import Scorer, find_nested
from pronounlab.errors import InputError
from pronounlab.methods.sites import BY_HEAD, EACH, LAST, Site
from pronounlab.models.adapter import LoadedModel


class Directions(NamedTuple):
    layer: int
    basis: np.ndarray  # [width, dimensions], with orthonormal columns


class NeuronSet(NamedTuple):
    places: np.ndarray  # [neurons, (layer, neuron)]


class Edit(NamedTuple):
    target: Site | Directions | NeuronSet
    scale: float

    @property
    def position(self) -> str | int:
        if isinstance(self.target, Site) and self.target.position is not None:
            return self.target.position
        return EACH


def check_position(site: Site) -> None:
    if isinstance(site.position, str) and site.position not in (EACH, LAST):
        raise InputError(
            f"An edit has no position {site.position!r}, since only pairs name positions. Use `{EACH}`, `{LAST}` or a "
            "token's index."
        )


def check_reach(edits: Sequence[Edit], shortest: int) -> None:
    """Refuse an edit at an index that the shortest text lacks, where it would do nothing."""
    for edit in edits:
        if isinstance(edit.position, int) and edit.position >= shortest:
            raise InputError(
                f"An edit is at token {edit.position}, but a text has only the tokens 0 to {shortest - 1}. "
                "Choose an earlier position."
            )


def group_prompts(edits: Sequence[Edit], lengths: Sequence[int]) -> dict[int | None, list[int]]:
    """Number the prompts that can run together, by the index of their last token if an edit is there.

    Prompts share their prefixes, and the last token of one may be an inner token of another.
    """
    at_last = any(edit.position == LAST for edit in edits)
    groups: dict[int | None, list[int]] = {}
    for row, length in enumerate(lengths):
        groups.setdefault(length - 1 if at_last else None, []).append(row)
    return groups


@contextmanager
def scoring_under(model: LoadedModel, edits: Sequence[Edit]) -> Iterator[Scorer]:
    """Make the edits in every pass within the block. Those at `last` need the queries, so the scorer makes them."""
    at_last = [edit for edit in edits if edit.position == LAST]

    def scorer(model: LoadedModel, queries: Sequence[Query]) -> np.ndarray:
        check_reach(edits, min(len(query.context) + max(map(len, query.options)) for query in queries))
        return _score_at_last(model, queries, at_last) if at_last else score(model, queries)

    with applied(model, [edit for edit in edits if edit.position != LAST]):
        yield scorer


def _score_at_last(model: LoadedModel, queries: Sequence[Query], edits: Sequence[Edit]) -> np.ndarray:
    """Give [queries, options] log-probabilities. A query with a single option is a whole text."""
    if len(queries[0].options) == 1:
        raise InputError(
            "An edit at the last token cannot change a text's own probability, since nothing follows that token. "
            "Give `options`, or edit another position."
        )
    if any(map(find_nested, queries)):  # whether a word ends is scored in another pass, which would miss the edit
        raise InputError(
            "Under an edit at the last token, no option's tokens may begin another's, as in xem and xemself. "
            "Write what follows the blank, such as a full stop."
        )
    scores = np.empty((len(queries), len(queries[0].options)))
    for last, rows in group_prompts(edits, [len(query.context) for query in queries]).items():
        with applied(model, edits, last):
            scores[rows] = score(model, [queries[row] for row in rows])
    return scores


@contextmanager
def applied(model: LoadedModel, edits: Sequence[Edit], last: int | None = None) -> Iterator[None]:
    """Make the edits in every pass within the block. `last` is the index that the position `last` stands for."""
    with ExitStack() as stack:
        positions = stack.enter_context(_watch_positions(model))
        for (component, layer, token), factors in _site_factors(model, edits, last).items():
            stack.enter_context(_scaled_site(model, component, layer, factors, token, positions))
        if any(isinstance(edit.target, NeuronSet) for edit in edits):
            stack.enter_context(_scaled_neurons(model, edits, positions))
        for target, scale in edits:
            if isinstance(target, Directions):
                stack.enter_context(_scaled_directions(model, target, scale))
        yield


class _Positions:
    """The index of each token of the pass that is running, in its text."""

    indices: Tensor  # [batch, tokens]

    def note(self, module: nn.Module, arguments: Any, keywords: dict[str, Any]) -> None:
        if keywords.get("position_ids") is not None:
            self.indices = keywords["position_ids"]


@contextmanager
def _watch_positions(model: LoadedModel) -> Iterator[_Positions]:
    """Watch both modules at which a pass can begin."""
    positions = _Positions()
    with (
        model.network.register_forward_pre_hook(positions.note, with_kwargs=True),
        model.network.base_model.register_forward_pre_hook(positions.note, with_kwargs=True),
    ):
        yield positions


def _site_factors(
    model: LoadedModel, edits: Sequence[Edit], last: int | None
) -> dict[tuple[Activation, int, int | None], np.ndarray]:
    """Multiply the edits of each component, layer and token. Heads have a factor each, and all else has one."""
    found: dict[tuple[Activation, int, int | None], np.ndarray] = {}
    for edit in edits:
        site = edit.target
        if not isinstance(site, Site):
            continue
        # Scaling a head's attention weights scales its output.
        component: Activation = "head" if site.component == "attention_weights" else site.component
        token = edit.position if isinstance(edit.position, int) else {LAST: last, EACH: None}[edit.position]
        count = model.heads if site.component in BY_HEAD else 1
        factors = found.setdefault((component, site.layer, token), np.ones(count))
        factors[slice(None) if site.head is None else site.head] *= edit.scale
    return found


def _scaled_site(
    model: LoadedModel, component: Activation, layer: int, factors: np.ndarray, token: int | None, positions: _Positions
) -> AbstractContextManager[None]:
    """Multiply equal slices of a component by the `factors`, at the index `token` or else everywhere."""
    if component == "head" and _is_uniform(factors) and (layer, "attention_output") in model.output_norms:
        component = "attention_output"
        factors = factors[:1]

    def scale(x: Tensor) -> Tensor:
        scaled = x * torch.as_tensor(factors).to(x).repeat_interleave(x.shape[-1] // len(factors))
        if token is None:
            return scaled
        return torch.where(positions.indices.to(x.device)[..., None] == token, scaled, x)

    return hooked_at(model, component, {layer: scale})


@contextmanager
def _scaled_neurons(model: LoadedModel, edits: Sequence[Edit], positions: _Positions) -> Iterator[None]:
    factors = np.ones((model.layers, model.neurons), np.float32)
    for target, scale in edits:
        if isinstance(target, NeuronSet):
            factors[tuple(target.places.T)] *= scale
    with ExitStack() as stack:
        for layer, row in enumerate(factors):
            if _is_uniform(row) and (layer, "mlp_output") in model.output_norms:
                stack.enter_context(_scaled_site(model, "mlp_output", layer, row[:1].copy(), None, positions))
                factors[layer] = 1
        stack.enter_context(scaled_neurons(model, factors))
        yield


def _scaled_directions(model: LoadedModel, directions: Directions, scale: float) -> AbstractContextManager[None]:
    device = next(model.block(directions.layer).parameters()).device
    basis = torch.tensor(directions.basis, dtype=torch.float32, device=device)

    def scale_subspace(x: Tensor) -> Tensor:
        return x + ((scale - 1) * (x.float() @ basis) @ basis.T).to(x)

    return hooked_at(model, "residual", {directions.layer: scale_subspace})


def _is_uniform(factors: np.ndarray) -> bool:
    """Say whether all factors are the same, and change something."""
    return bool(factors[0] != 1 and (factors == factors[0]).all())
