"""Path patching (Wang et al., 2022): the effect of a sender that reaches a receiver through no other head.

A query is a context, the options that may follow it, and a site: the token at which the senders are replaced. A path
takes two runs:

1. The *held run* replaces the senders, and holds every other head at its output in the base. The MLPs compute anew.
   It gives the receivers' inputs: their queries, keys or values.
2. The base runs again, with only those inputs replaced.

If the paths end at the logits, the held run gives the answer itself.

Only heads carry anything from one token to another. So the held run differs from the base at the site alone, and it
needs no other token and no attention. Its variants climb the model together, as `forking` shows.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pronounlab.engine.attention import PassLayout
from pronounlab.engine.devices import in_order, retry_on_out_of_memory, send, take
from pronounlab.engine.forking import PASSES_HELD, Fork, overwrite_heads, plan_forks
from pronounlab.engine.forward import EMBEDDINGS, computing, forward, log_probabilities, without_past
from pronounlab.engine.ragged import find_starts, ranges
from pronounlab.engine.recording import PackedBatch, Recording, from_embeddings
from pronounlab.engine.scoring import check_finite
from pronounlab.engine.sites import Activation, hooked_at, project
from pronounlab.engine.tokens import Query
from pronounlab.errors import InputError
from pronounlab.models.adapter import LoadedModel
from pronounlab.progress import Progress

#: With no sender, a held run may miss the base's residual stream by this share of its length.
HELD_TOLERANCE = 0.02


class Senders(NamedTuple):
    """Says which parts of one component each variant replaces, and by what."""

    component: Activation  # `head`, `attention_output`, `mlp_output` or `residual`
    marks: np.ndarray  # [variants, layers, heads]. Any component but `head` counts as a layer's single head.
    vectors: Mapping[int, Tensor]  # for each layer with a mark, [queries, size]


class Receivers(NamedTuple):
    """Names some heads of one layer, and the input by which paths enter them."""

    component: Activation  # `query`, `key` or `value`
    layer: int
    heads: np.ndarray  # [heads], true for the receivers


@retry_on_out_of_memory
@torch.no_grad()
def follow_paths(
    model: LoadedModel,
    bases: Sequence[Query],
    senders: Sequence[Senders],
    receivers: Sequence[Receivers],
    recorded: Recording | None = None,
) -> np.ndarray:
    """Return the [variants, queries, options] log-probabilities, with each variant's paths patched.

    The paths lead to all the `receivers` at once, or without any to the logits. Some receiver must lie above layer 0.
    `recorded` is a recording of all the bases at EMBEDDINGS, if the caller has one.
    """
    held_layers = max((receiver.layer for receiver in receivers), default=model.layers)
    marks = np.concatenate([sender.marks for sender in senders], axis=2)
    # An added variant without senders makes run 0 the base's own, in every block.
    all_marks = np.concatenate([np.zeros_like(marks[:1]), marks])
    forks = plan_forks(all_marks[:, layer] for layer in range(held_layers))
    # The streams of all runs wait between two blocks, so there is room for fewer rows than usual.
    tokens_per_base_pass = max(1, model.tokens_per_batch * PASSES_HELD // max(PASSES_HELD, len(marks)))
    progress = Progress("paths", len(bases))

    scores = []
    places = []
    for chunk, recording in from_embeddings(model, bases, recorded):
        for indices, batch in recording.batches(np.arange(len(chunk)), tokens_per_base_pass):
            rows = chunk[indices]
            held_run = _HeldRun(batch, [bases[row] for row in rows], receivers)
            for layer, fork in enumerate(forks):
                held_run.climb(layer, fork, _take_senders(senders, layer, fork, rows))
            scores.append(held_run.patch_receivers() if receivers else held_run.read_logits())
            places.append(rows)
            progress.advance(len(rows))
    run_scores = in_order(scores, places, axis=1).cpu().double().numpy()
    return check_finite(model, run_scores[forks[-1].run_of_variant[1:]])


class _Replacement(NamedTuple):
    """Says what replaces one component of one block."""

    component: Activation
    marks: np.ndarray  # [runs, heads]
    vectors: Tensor  # [rows, size]


def _take_senders(senders: Sequence[Senders], layer: int, fork: Fork, rows: np.ndarray) -> list[_Replacement]:
    """List what the runs through one block replace in these rows."""
    bounds = np.cumsum([sender.marks.shape[2] for sender in senders])
    replacements = []
    for sender, marks in zip(senders, np.split(fork.marks, bounds[:-1], axis=1), strict=True):
        if marks.any():
            replacements.append(_Replacement(sender.component, marks, take(sender.vectors[layer], 0, rows)))
    return replacements


class _HeldRun:
    """The held runs of a batch's rows, on their way up the model. `bases` are those rows' queries."""

    def __init__(self, batch: PackedBatch, bases: Sequence[Query], receivers: Sequence[Receivers]) -> None:
        self.batch = batch
        self.model = batch.model
        self.bases = bases
        self.receivers = receivers
        self.positions = np.array([base.site for base in bases])
        self.lowest_receiver = min((receiver.layer for receiver in receivers), default=0)

        #: By layer, what the base has at the sites, [rows, size].
        self.base_heads: dict[int, Tensor] = {}
        self.base_inputs: dict[int, Tensor] = {}
        #: The input of the lowest receiver's block at all the batch's tokens, [tokens, width].
        self.base_stream = torch.empty(0)
        self.base_scores = self._run_base()

        #: The residual stream of each run so far, [runs, rows, width].
        self.stream = self.base_inputs[0][None]
        #: By the number of each receiver that has been reached, its layer's inputs, [runs, rows, heads * head size].
        self.received: dict[int, Tensor] = {}
        self._read_receivers(layer=0)

    def _run_base(self) -> Tensor:
        """Keep what the base has with no patch, and return its [rows, options] log-probabilities."""

        def keep_sites(kept: dict[int, Tensor], layer: int, vectors: Tensor) -> None:
            kept[layer] = vectors[0].index_select(0, self.batch.sites.to(vectors.device))

        def keep_stream(vectors: Tensor) -> None:
            self.base_stream = vectors[0].clone()

        layers = range(self.model.layers)
        keep_heads = {layer: partial(keep_sites, self.base_heads, layer) for layer in layers}
        keep_inputs = {layer: partial(keep_sites, self.base_inputs, layer) for layer in layers}
        with (
            hooked_at(self.model, "head", keep_heads),
            hooked_at(self.model, "block_input", keep_inputs),
            hooked_at(self.model, "block_input", {self.lowest_receiver: keep_stream}),
        ):
            return self.batch.finish(EMBEDDINGS, None)

    def _split(self, run_count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Split every run of every row into passes, in order, and yield the run and the row of each of their tokens."""
        count = run_count * len(self.bases)
        for start in range(0, count, self.model.tokens_per_batch):
            numbers = np.arange(start, min(start + self.model.tokens_per_batch, count))
            yield np.divmod(numbers, len(self.bases))

    def climb(self, layer: int, fork: Fork, replacements: Sequence[_Replacement]) -> None:
        """Take the runs through the next block."""
        outputs: list[Tensor] = []
        for runs, rows in self._split(len(fork.parents)):
            inputs = take(self.stream.flatten(0, 1), 0, fork.parents[runs] * len(self.bases) + rows)
            with ExitStack() as hooks:
                for component, marks, vectors in replacements:
                    hook = overwrite_heads(np.arange(len(rows)), marks[runs], take(vectors, 0, rows))
                    hooks.enter_context(hooked_at(self.model, component, {layer: hook}))
                heads = take(self.base_heads[layer], 0, rows)
                outputs.append(_run_held_block(self.model, layer, inputs, heads, self.positions[rows]))

        self.stream = torch.cat(outputs).unflatten(0, (len(fork.parents), -1))
        self.received = {number: take(vectors, 0, fork.parents) for number, vectors in self.received.items()}
        self._read_receivers(layer + 1)

    def _read_receivers(self, layer: int) -> None:
        """Note the inputs of the receivers in the block that the runs are about to enter."""
        run_count = len(self.stream)
        positions = np.tile(self.positions, run_count)
        for number, receiver in enumerate(self.receivers):
            if receiver.layer == layer:
                vectors = project(self.model, layer, receiver.component, self.stream.flatten(0, 1), positions)
                self.received[number] = vectors.unflatten(0, (run_count, -1))
        if layer == max((receiver.layer for receiver in self.receivers), default=self.model.layers - 1):
            _check_held(self.model, self.stream[0], self.base_inputs[layer])

    def patch_receivers(self) -> Tensor:
        """Run the base on from the lowest receiver with each run's inputs, and return [runs, rows, options] scores."""
        recording = self.batch.recording
        lengths = recording.suffix.lengths[self.batch.rows]
        run_count = len(self.stream)
        all_rows = np.tile(np.arange(len(self.bases)), run_count)

        scores = []
        places = []
        for indices, resumed in recording.batches(self.batch.rows[all_rows]):
            rows = all_rows[indices]
            tokens, _ = ranges(find_starts(lengths)[rows], lengths[rows])
            sites = find_starts(lengths[rows])
            with ExitStack() as hooks:
                for number, receiver in enumerate(self.receivers):
                    vectors = take(self.received[number].flatten(0, 1), 0, indices)
                    hook = overwrite_heads(sites, np.tile(receiver.heads, (len(rows), 1)), vectors)
                    hooks.enter_context(hooked_at(self.model, receiver.component, {receiver.layer: hook}))
                scores.append(resumed.finish(self.lowest_receiver - 1, take(self.base_stream, 0, tokens)[None]))
            places.append(indices)
        return in_order(scores, places).unflatten(0, (run_count, -1))

    def read_logits(self) -> Tensor:
        """Return the [runs, rows, options] scores of the held runs, once they have passed the last block.

        Only the site's logits change. They predict each option's first token, if the site is the context's last.
        """
        first_tokens = np.array([[option[0] for option in base.options] for base in self.bases])
        parts = []
        for runs, rows in self._split(len(self.stream)):
            outputs = take(self.stream.flatten(0, 1), 0, runs * len(self.bases) + rows)
            parts.append(_score_tokens(self.model, outputs, self.positions[rows], first_tokens[rows]))
        first_scores = torch.cat(parts).unflatten(0, (len(self.stream), -1))

        is_last = np.array([[base.site == len(base.context) - 1] for base in self.bases])
        changes = torch.where(send(is_last, first_scores.device), first_scores - first_scores[0], 0.0)
        return self.base_scores + changes


def _run_held_block(model: LoadedModel, layer: int, inputs: Tensor, heads: Tensor, positions: np.ndarray) -> Tensor:
    """Return a block's outputs for its [tokens, width] inputs, were its heads' outputs `heads`."""
    outputs: list[Tensor] = []
    with (
        hooked_at(model, "block_input", {layer: lambda _: inputs[:, None]}),
        hooked_at(model, "residual", {layer: outputs.append}),
        _holding_heads(model, layer, heads[:, None]),
    ):
        forward(model, PassLayout.of_lone_tokens(positions), without_past, after=layer - 1, last=layer)
    return outputs[0][:, 0]


def _holding_heads(model: LoadedModel, layer: int, heads: Tensor) -> AbstractContextManager[None]:
    """Let a layer's attention compute nothing but its output projection, of these heads' outputs."""
    projection = model.head_projection(layer)
    attention_path, _, _ = model.family.head_projection.rpartition(".")
    if not attention_path:
        raise _cannot_hold(model)

    def project_heads(*_: Any, **__: Any) -> tuple[Tensor, None]:
        return projection(heads), None

    return computing(model.block(layer).get_submodule(attention_path), project_heads)


def _check_held(model: LoadedModel, held: Tensor, base: Tensor) -> None:
    """Refuse an architecture on which the held run with no sender, [rows, width], is not the base's run."""
    errors = (held.to(base) - base).norm(dim=1) / base.norm(dim=1)
    # In a mixture of experts, rounding may send a single row to another expert.
    if errors.median() > HELD_TOLERANCE:
        raise _cannot_hold(model)


def _cannot_hold(model: LoadedModel) -> InputError:
    return InputError(
        f"The heads of {model.name} cannot be held, since its attention is not a module that ends in "
        f"`{model.family.head_projection}`. Patch the heads without following paths."
    )


def _score_tokens(model: LoadedModel, outputs: Tensor, positions: np.ndarray, tokens: np.ndarray) -> Tensor:
    """Return the log-probabilities of [rows, options] `tokens`, from the last block's [rows, width] outputs."""
    layout = PassLayout.of_lone_tokens(positions)
    only_token = np.zeros(1, int)
    logits = forward(
        model, layout, without_past, read=only_token, after=model.layers - 1, residual=outputs[:, None], scored=tokens
    )
    rows = np.arange(len(tokens)).repeat(tokens.shape[1])
    return log_probabilities(logits[:, 0], rows, tokens.ravel()).view(tokens.shape)
