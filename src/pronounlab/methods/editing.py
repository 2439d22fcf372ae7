"""Edit sites, neurons and subspaces, at every token or at one: x becomes scale * x + shift.

An ablation is a scale of 0. A shift with a scale of 1 adds a vector, and with a scale of 0 it sets a value.

A sublayer's output is what it adds to the residual stream, which on families such as OLMo-2 and Gemma-2 comes after a
norm. Single heads and neurons are scaled before that norm, as a change of their weights would scale them. The norm
would undo a factor that all of a layer's heads or neurons share, so such a factor goes to the sublayer's output.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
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
from pronounlab.methods.sites import BY_HEAD, EACH, HEAD_INPUTS, LAST, Site
from pronounlab.models.adapter import LoadedModel

#: Gives new activations for [batch, tokens, size] old ones.
_Change = Callable[[Tensor], Tensor]


class Directions(NamedTuple):
    """A subspace of the residual stream after one block."""

    layer: int
    basis: np.ndarray  # [width, dimensions], with orthonormal columns
    position: str | int | None = None  # as a site's


class NeuronSet(NamedTuple):
    """Some of the model's MLP neurons, from any layers."""

    places: np.ndarray  # [neurons, (layer, neuron)]


class Edit(NamedTuple):
    """A change of some activations x to scale * x + shift. For a subspace, x has the coordinates in its basis."""

    target: Site | Directions | NeuronSet
    scale: float
    shift: np.ndarray | None = None  # [the size of x]

    @property
    def position(self) -> str | int:
        """The token at which the edit acts. A target that names none is edited at each token."""
        if isinstance(self.target, NeuronSet) or self.target.position is None:
            return EACH
        return self.target.position

    def at(self, position: str | int) -> "Edit":
        """Give the same edit at another position."""
        if isinstance(self.target, NeuronSet):
            raise InputError("Neurons are edited at every token. Leave `position` out, or edit the site `mlp_output`.")
        if isinstance(self.target, Site):
            return self._replace(target=replace(self.target, position=position))
        return self._replace(target=self.target._replace(position=position))


def check_edit(model: LoadedModel, edit: Edit) -> None:
    """Refuse a head's inputs, a position that only a table of pairs could name, and a shift that does not fit."""
    if isinstance(edit.target, Site) and edit.target.component in HEAD_INPUTS:
        raise InputError(f"A head's {edit.target.component} can be patched, but not edited. Edit its output, `head`.")
    if isinstance(edit.position, str) and edit.position not in (EACH, LAST):
        raise InputError(
            f"An edit has no position {edit.position!r}, since only pairs name positions. Use `{EACH}`, `{LAST}` or a "
            "token's index."
        )
    if edit.shift is None:
        return

    target = edit.target
    if isinstance(target, NeuronSet) or (isinstance(target, Site) and target.component == "attention_weights"):
        raise InputError("Neurons and attention weights can only be scaled. Use `scale`, or edit a `head` or sublayer.")
    if isinstance(target, Directions):
        size = target.basis.shape[1]
        remedy = "Give one coordinate for each of its dimensions, such as `vector @ subspace.basis`."
    else:
        size = _count_entries(model, target)
        remedy = "Give one vector of that length."
    if edit.shift.shape != (size,):
        raise InputError(f"The edit's target has the shape {(size,)}, and its vector {edit.shift.shape}. {remedy}")


def _count_entries(model: LoadedModel, site: Site) -> int:
    """Give the length of a site's vector. A layer's heads stand side by side, and need not add up to the width."""
    if site.component not in BY_HEAD:
        return model.width
    all_heads = model.head_projection(site.layer).get_parameter("weight").numel() // model.width
    return all_heads if site.head is None else all_heads // model.heads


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

    They act on every pass in the block, unless one is at `last`. That depends on the queries, so then only the
    function makes them.
    """
    edits_last_token = any(edit.position == LAST for edit in edits)

    def scorer(model: LoadedModel, queries: Sequence[Query]) -> np.ndarray:
        check_reach(edits, shortest=min(map(_count_tokens, queries)))
        if edits_last_token:
            return _score_at_last(model, queries, edits)
        return score(model, queries)

    with applied(model, [] if edits_last_token else edits):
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
    """Make the edits in every pass within the block. `last` is the index that the position `last` stands for.

    Where several meet, those that only scale come first. Those with a shift follow, in their order.
    """
    scalings = [edit for edit in edits if edit.shift is None]
    shifts = [edit for edit in edits if edit.shift is not None]
    with ExitStack() as stack:
        positions = stack.enter_context(_watch_positions(model))
        for place, factors in _site_factors(model, scalings, last).items():
            stack.enter_context(_scaled_site(model, place, factors, positions))
        if any(isinstance(edit.target, NeuronSet) for edit in scalings):
            stack.enter_context(_scaled_neurons(model, scalings, positions))

        for edit in [*scalings, *shifts]:
            target = edit.target
            token = _token_index(edit.position, last)
            if isinstance(target, Directions):
                hook = _change_coordinates(target.basis, edit.scale, edit.shift)
                stack.enter_context(_edited(model, _Place("residual", target.layer, token), hook, positions))
            elif isinstance(target, Site) and edit.shift is not None:
                hook = _change_entries(target.head, edit.scale, edit.shift)
                stack.enter_context(_edited(model, _Place(_activation(target), target.layer, token), hook, positions))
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
    """Where one hook changes the activations."""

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
        place = _Place(_activation(site), site.layer, _token_index(edit.position, last))
        count = model.heads if site.component in BY_HEAD else 1
        factors = factors_by_place.setdefault(place, np.ones(count))
        if site.head is None:
            factors *= edit.scale
        else:
            factors[site.head] *= edit.scale
    return factors_by_place


def _activation(site: Site) -> Activation:
    """Name the activations that an edit of the site changes. Scaling a head's attention weights scales its output."""
    return "head" if site.component == "attention_weights" else site.component


def _token_index(position: str | int, last: int | None) -> int | None:
    """Give the index that a position stands for, or None for every token."""
    if isinstance(position, int):
        return position
    return {LAST: last, EACH: None}[position]


def _scaled_site(
    model: LoadedModel, place: _Place, factors: np.ndarray, positions: _Positions
) -> AbstractContextManager[None]:
    """Cut a place's vectors into as many equal slices as there are `factors`, and multiply each by its factor."""
    if place.component == "head" and _is_uniform(factors) and (place.layer, "attention_output") in model.output_norms:
        place = place._replace(component="attention_output")  # The norm would undo it. See the module's docstring.
        factors = factors[:1]

    def scale(activations: Tensor) -> Tensor:
        slice_width = activations.shape[-1] // len(factors)
        multipliers = torch.as_tensor(factors).to(activations).repeat_interleave(slice_width)
        return activations * multipliers

    return _edited(model, place, scale, positions)


def _edited(model: LoadedModel, place: _Place, change: _Change, positions: _Positions) -> AbstractContextManager[None]:
    """Put the changed activations in the place of the model's, at the place's token or at all."""

    def hook(activations: Tensor) -> Tensor:
        changed = change(activations)
        if place.token is None:
            return changed
        is_edited = positions.indices.to(activations.device) == place.token
        return torch.where(is_edited[..., None], changed, activations)

    return hooked_at(model, place.component, {place.layer: hook})


@contextmanager
def _scaled_neurons(model: LoadedModel, edits: Sequence[Edit], positions: _Positions) -> Iterator[None]:
    """Make all the edits of neurons within the block, at every token."""
    factors = np.ones((model.layers, model.neurons), np.float32)
    for edit in edits:
        if isinstance(edit.target, NeuronSet):
            layers, neurons = edit.target.places.T
            factors[layers, neurons] *= edit.scale

    with ExitStack() as stack:
        for layer in range(model.layers):
            if _is_uniform(factors[layer]) and (layer, "mlp_output") in model.output_norms:
                # The norm would undo it, so the factor moves to the MLP's output.
                output = _Place("mlp_output", layer, token=None)
                stack.enter_context(_scaled_site(model, output, factors[layer, :1].copy(), positions))
                factors[layer] = 1
        stack.enter_context(scaled_neurons(model, factors))
        yield


def _change_coordinates(basis: np.ndarray, scale: float, shift: np.ndarray | None) -> _Change:
    """Change the coordinates c = h Q of the residual stream in the basis Q: h' = h + (scale c + shift - c) Q^T."""
    directions = torch.tensor(basis, dtype=torch.float32)
    offset = torch.zeros(basis.shape[1]) if shift is None else torch.tensor(shift, dtype=torch.float32)

    def change(residual: Tensor) -> Tensor:
        nonlocal directions, offset
        # Only the first pass copies them to the layer's device.
        directions = directions.to(residual.device)
        offset = offset.to(residual.device)
        coordinates = residual.float() @ directions
        movement = ((scale - 1) * coordinates + offset) @ directions.T
        return (residual + movement).to(residual.dtype)

    return change


def _change_entries(head: int | None, scale: float, shift: np.ndarray) -> _Change:
    """Change a site's vector x to scale * x + shift. Given a `head`, x is that head's slice of the activations."""
    start = 0 if head is None else head * len(shift)
    entries = slice(start, start + len(shift))
    offset = torch.tensor(shift, dtype=torch.float32)

    def change(activations: Tensor) -> Tensor:
        changed = activations.clone()
        changed[..., entries] = scale * activations[..., entries].float() + offset.to(activations.device)
        return changed

    return change


def _is_uniform(factors: np.ndarray) -> bool:
    """Say whether all factors are the same, and change something."""
    return bool(factors[0] != 1 and (factors == factors[0]).all())
