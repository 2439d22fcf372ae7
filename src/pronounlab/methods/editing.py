"""Scale sites, neurons and subspaces, at every token or at one. An ablation is a scale of 0.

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
    """A subspace of the residual stream after one block."""

    layer: int
    basis: np.ndarray  # [width, dimensions], with orthonormal columns


class NeuronSet(NamedTuple):
    """Some of the model's MLP neurons, from any layers."""

    places: np.ndarray  # [neurons, (layer, neuron)]


class Edit(NamedTuple):
    """A factor by which a part of the model's activations is multiplied."""

    target: Site | Directions | NeuronSet
    scale: float

    @property
    def position(self) -> str | int:
        """The token at which the edit acts. Only a site can name one, and all else is edited at each token."""
        if isinstance(self.target, Site) and self.target.position is not None:
            return self.target.position
        return EACH


def check_position(site: Site) -> None:
    """Refuse a position by a name that only a table of pairs could give."""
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
    """Group the indices of the prompts that can run together, given their lengths in tokens.

    Prompts share their prefixes, and the last token of one may be an inner token of another. So under an edit at
    `last` they are grouped by the index of that token, which is the key. Otherwise there is one group, under None.
    """
    edits_last_token = any(edit.position == LAST for edit in edits)
    groups: dict[int | None, list[int]] = {}
    for row, length in enumerate(lengths):
        last_token = length - 1 if edits_last_token else None
        groups.setdefault(last_token, []).append(row)
    return groups


@contextmanager
def scoring_under(model: LoadedModel, edits: Sequence[Edit]) -> Iterator[Scorer]:
    """Yield a function that scores queries under the edits.

    Those at `last` depend on the queries, so only that function makes them. The rest act on every pass in the block.
    """
    edits_at_last = [edit for edit in edits if edit.position == LAST]
    other_edits = [edit for edit in edits if edit.position != LAST]

    def scorer(model: LoadedModel, queries: Sequence[Query]) -> np.ndarray:
        check_reach(edits, shortest=min(map(_count_tokens, queries)))
        if edits_at_last:
            return _score_at_last(model, queries, edits_at_last)
        return score(model, queries)

    with applied(model, other_edits):
        yield scorer


def _count_tokens(query: Query) -> int:
    """Count the tokens of a query's context with its longest option."""
    return len(query.context) + max(map(len, query.options))


def _score_at_last(model: LoadedModel, queries: Sequence[Query], edits: Sequence[Edit]) -> np.ndarray:
    """Give [queries, options] log-probabilities, with the edits at the last token of each query's context."""
    option_count = len(queries[0].options)
    if option_count == 1:  # which is how a whole text is scored
        raise InputError(
            "An edit at the last token cannot change a text's own probability, since nothing follows that token. "
            "Give `options`, or edit another position."
        )
    if any(map(find_nested, queries)):  # whether a word ends is scored in another pass, which would miss the edit
        raise InputError(
            "Under an edit at the last token, no option's tokens may begin another's, as in xem and xemself. "
            "Write what follows the blank, such as a full stop."
        )
    scores = np.empty((len(queries), option_count))
    lengths = [len(query.context) for query in queries]
    for last, rows in group_prompts(edits, lengths).items():
        with applied(model, edits, last):
            scores[rows] = score(model, [queries[row] for row in rows])
    return scores


@contextmanager
def applied(model: LoadedModel, edits: Sequence[Edit], last: int | None = None) -> Iterator[None]:
    """Make the edits in every pass within the block. `last` is the index that the position `last` stands for."""
    with ExitStack() as stack:
        positions = stack.enter_context(_watch_positions(model))
        for place, factors in _site_factors(model, edits, last).items():
            stack.enter_context(_scaled_site(model, place, factors, positions))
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
    """Keep the tokens' positions up to date within the block, from both modules at which a pass can begin."""
    positions = _Positions()
    with (
        model.network.register_forward_pre_hook(positions.note, with_kwargs=True),
        model.network.base_model.register_forward_pre_hook(positions.note, with_kwargs=True),
    ):
        yield positions


class _Place(NamedTuple):
    """Where one hook scales the activations."""

    component: Activation
    layer: int
    token: int | None  # its index in the text, or None for every token


def _site_factors(model: LoadedModel, edits: Sequence[Edit], last: int | None) -> dict[_Place, np.ndarray]:
    """Multiply together the scales of all edits at each place. Heads have a factor each, and all else has one."""
    factors_by_place: dict[_Place, np.ndarray] = {}
    for edit in edits:
        site = edit.target
        if not isinstance(site, Site):
            continue
        # Scaling a head's attention weights scales its output.
        component: Activation = "head" if site.component == "attention_weights" else site.component
        place = _Place(component, site.layer, _token_index(edit.position, last))
        count = model.heads if site.component in BY_HEAD else 1
        factors = factors_by_place.setdefault(place, np.ones(count))
        if site.head is None:
            factors *= edit.scale
        else:
            factors[site.head] *= edit.scale
    return factors_by_place


def _token_index(position: str | int, last: int | None) -> int | None:
    """Give the index that a position stands for, or None for every token."""
    if isinstance(position, int):
        return position
    return {LAST: last, EACH: None}[position]


def _scaled_site(
    model: LoadedModel, place: _Place, factors: np.ndarray, positions: _Positions
) -> AbstractContextManager[None]:
    """Cut a place's vectors into as many equal slices as there are `factors`, and multiply each by its factor."""
    component = place.component
    if component == "head" and _is_uniform(factors) and (place.layer, "attention_output") in model.output_norms:
        component = "attention_output"  # The norm would undo it. See the module's docstring.
        factors = factors[:1]

    def scale(activations: Tensor) -> Tensor:
        slice_width = activations.shape[-1] // len(factors)
        multipliers = torch.as_tensor(factors).to(activations).repeat_interleave(slice_width)
        scaled = activations * multipliers
        if place.token is None:
            return scaled
        is_edited = positions.indices.to(activations.device) == place.token
        return torch.where(is_edited[..., None], scaled, activations)

    return hooked_at(model, component, {place.layer: scale})


@contextmanager
def _scaled_neurons(model: LoadedModel, edits: Sequence[Edit], positions: _Positions) -> Iterator[None]:
    """Make all the edits of neurons within the block, at every token."""
    factors = np.ones((model.layers, model.neurons), np.float32)
    for target, scale in edits:
        if isinstance(target, NeuronSet):
            layers, neurons = target.places.T
            factors[layers, neurons] *= scale

    with ExitStack() as stack:
        for layer in range(model.layers):
            if _is_uniform(factors[layer]) and (layer, "mlp_output") in model.output_norms:
                # The norm would undo it, so the factor moves to the MLP's output.
                output = _Place("mlp_output", layer, token=None)
                stack.enter_context(_scaled_site(model, output, factors[layer, :1].copy(), positions))
                factors[layer] = 1
        stack.enter_context(scaled_neurons(model, factors))
        yield


def _scaled_directions(model: LoadedModel, directions: Directions, scale: float) -> AbstractContextManager[None]:
    """Scale the residual stream within a subspace with the basis Q: h' = h + (scale - 1) h Q Q^T."""
    device = next(model.block(directions.layer).parameters()).device
    basis = torch.tensor(directions.basis, dtype=torch.float32, device=device)

    def scale_subspace(residual: Tensor) -> Tensor:
        coordinates = residual.float() @ basis
        return residual + ((scale - 1) * coordinates @ basis.T).to(residual)

    return hooked_at(model, "residual", {directions.layer: scale_subspace})


def _is_uniform(factors: np.ndarray) -> bool:
    """Say whether all factors are the same, and change something."""
    return bool(factors[0] != 1 and (factors == factors[0]).all())
