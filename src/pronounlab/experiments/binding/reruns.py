"""Run the binding experiment's passages again from the noun on, and patch sets of heads in them.

Each of the pointer's steps compares two runs that differ only in the order of mention:

    side      the order run                       the control run             what is scored
    before    the order source                    the control                 the base, given the run's whole vector
    after     the base, given the order           the base, given the         the run itself
              source's whole vector               control's

The effect is the margin log P(q) - log P(p) of the order run, less that of the control run. A set of heads is patched
from one run into the other. So all the heads of a token together carry all that this token does. It also takes one
pass for each set, where `circuits.HeadPatcher` takes two, and all steps share three recordings.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pronounlab.engine.attention import Attend, intercepted
from pronounlab.engine.attribution import attribute
from pronounlab.engine.devices import take, until_it_fits
from pronounlab.engine.forward import EMBEDDINGS
from pronounlab.engine.patterns import locate_span, weigh_positions
from pronounlab.engine.ragged import Ragged, find_starts, ranges
from pronounlab.engine.recording import from_embeddings
from pronounlab.engine.sites import HEAD_INPUTS, Activation, project
from pronounlab.engine.together import Read, Reruns, Span, Write, one_each
from pronounlab.engine.tokens import Query
from pronounlab.experiments.binding.patching import ORDER_SOURCES, ask_at_noun
from pronounlab.experiments.binding.steps import PARTS, TARGETS
from pronounlab.methods.answers import indices
from pronounlab.methods.circuit_search import HEAD_COLUMNS, Reference
from pronounlab.methods.hypotheses import margin
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.pronouns.binding import ASKED_NOUN, PERSON_ROLES
from pronounlab.tasks.pronouns.instances import restore
from pronounlab.tasks.pronouns.prompts import Prompt

#: The base and the two sources each keep a recording.
RECORDINGS = 3
NO_HEADS = np.zeros(0, int)


class Suffixes:
    """Holds one passage of every row, ready to run again. An *entry* is a row and one token of its base's suffix.

    The suffix is the noun of the task sentence and all that follows. It has the same words in a base and its sources.
    """

    def __init__(self, model: LoadedModel, queries: Sequence[Query], base_lengths: np.ndarray) -> None:
        self.model = model
        self.queries = queries
        #: Each entry's distance from the noun, and its row.
        self.offsets, self.rows = ranges(np.zeros_like(base_lengths), base_lengths)
        is_noun = self.offsets == 0
        is_last = self.offsets == base_lengths[self.rows] - 1
        #: For each of the PARTS, which entries belong to it.
        self.parts = {"noun": is_noun, "between": ~is_noun & ~is_last, "last": is_last}

        nouns = np.array([query.site for query in queries])
        lasts = np.array([len(query.context) - 1 for query in queries])
        # Should a source's noun merge with what follows into fewer tokens, its last token stands in for the others.
        from_noun = np.minimum(nouns[self.rows] + self.offsets, lasts[self.rows])
        #: Each entry's token in this passage.
        self.tokens = np.where(is_last & ~is_noun, lasts[self.rows], from_noun)
        spans = [Span(nouns), Span(nouns, last=nouns), Span(lasts), Span(lasts, last=lasts)]
        self.reruns = Reruns(model, queries, spans, budget_fraction=1 / RECORDINGS)

    def by_row(self, values: np.ndarray, is_kept: np.ndarray) -> Ragged:
        """Part the [entries] values that are kept into their rows."""
        lengths = np.bincount(self.rows[is_kept], minlength=len(self.queries))
        return Ragged(values[is_kept], find_starts(lengths), lengths)

    def write(self, component: Activation, layer: int, is_written: np.ndarray, vectors: Tensor) -> Write:
        """Write some entries of the [entries, size] vectors. The variants choose the heads."""
        heads = np.ones(1 if component == "residual" else self.model.heads, bool)
        written = take(vectors, 0, np.flatnonzero(is_written))
        return Write(component, layer, heads, self.by_row(self.tokens, is_written), written)

    def read(self, component: Activation, layers: Sequence[int], writes: Sequence[Write] = ()) -> dict[int, Tensor]:
        """Return the component of each of the layers, as [entries, size], with all the writes made."""
        # A read takes one token of every row. A row that has no more repeats its last.
        first_entries = np.flatnonzero(self.parts["noun"])
        last_entries = np.flatnonzero(self.parts["last"])
        longest = self.offsets.max() + 1
        columns = [self.tokens[np.minimum(first_entries + offset, last_entries)] for offset in range(longest)]
        reads = [Read(component, layer, tokens) for layer, tokens in product(layers, columns)]
        found = self.reruns.read(writes, np.ones((1, len(writes), self.model.heads), bool), reads)

        places = self.offsets * len(self.queries) + self.rows
        by_layer = {}
        for number, layer in enumerate(layers):
            by_offset = torch.cat(found[number * longest : (number + 1) * longest])  # [offsets, rows, size]
            by_layer[layer] = take(by_offset.flatten(0, 1), 0, places)
        return by_layer


class Passages:
    """Holds some rows' bases, order sources and controls."""

    def __init__(self, model: LoadedModel, prompt: Prompt, rows: pd.DataFrame) -> None:
        self.model = model
        self.prompt = prompt
        self.rows = rows
        # Attribution takes a margin over the first option, so the options are p, q and then the others.
        p_and_q = zip(indices(rows.p, prompt.pronouns), indices(rows.q, prompt.pronouns), strict=True)
        bases = []
        for base, first_two in zip(ask_at_noun(model, prompt, rows, "base"), p_and_q, strict=True):
            order = dict.fromkeys([*first_two, *range(len(base.options))])
            bases.append(base._replace(options=tuple(base.options[index] for index in order)))

        lengths = np.array([len(base.context) - base.site for base in bases])
        self.base = Suffixes(model, bases, lengths)
        self.sources = [Suffixes(model, ask_at_noun(model, prompt, rows, name), lengths) for name in ORDER_SOURCES]

    @cached_property
    def base_heads(self) -> dict[int, Tensor]:
        """The heads' outputs in the unpatched base, as [entries, size] for each layer."""
        return self.base.read("head", range(self.model.layers))

    def score(self, writes: Sequence[Write], variants: np.ndarray) -> np.ndarray:
        """Return [variants, rows]: the base's log P(q) - log P(p)."""
        return margin(self.base.reruns.score(writes, variants), predicted=1)

    def patch_inputs(self, heads: pd.DataFrame) -> np.ndarray:
        """Return [query, key and value; rows]: the effect of `order` if only that input of these heads is patched.

        The inputs are those of the sources themselves, in which q does not occur. So a head whose query raises q has
        fetched it from the base. A query is patched where its head is, and keys and values in the whole suffix.
        """
        base = self.base
        layers = sorted(heads.layer.unique().tolist())
        block_inputs = [source.read("block_input", layers) for source in self.sources]
        runs = list(product(HEAD_INPUTS, block_inputs))

        writes = []
        run_of_write = []
        for run, (component, inputs) in enumerate(runs):
            vectors = {layer: project(self.model, layer, component, inputs[layer], base.tokens) for layer in layers}
            for layer, head, part in heads[HEAD_COLUMNS].itertuples(index=False):
                is_written = base.parts[part] if component == "query" else np.ones(len(base.tokens), bool)
                write = base.write(component, layer, is_written, vectors[layer])
                writes.append(write._replace(heads=np.arange(self.model.heads) == head))
                run_of_write.append(run)

        is_made = np.arange(len(runs))[:, None] == run_of_write
        margins = self.score(writes, is_made[:, :, None].repeat(self.model.heads, axis=2))
        by_source = margins.reshape(len(HEAD_INPUTS), len(self.sources), -1)
        return np.asarray(by_source[:, 0] - by_source[:, 1])

    def attend(self, heads: pd.DataFrame) -> np.ndarray:
        """Return [rows, heads, TARGETS]: each head's attention in the unpatched base.

        For `between` it is the mean over those tokens, and NaN in a row that has none.
        """
        weights = until_it_fits(self.model, partial(self._read_weights, heads))  # [entries, heads, tokens]
        on_targets = np.einsum("eht,ekt->ehk", weights, self._mark_targets()[self.base.rows])
        attention = np.full((len(self.rows), len(heads), len(TARGETS)), np.nan)
        for number, part in enumerate(heads.position):
            is_in_part = self.base.parts[part]
            means = pd.DataFrame(on_targets[is_in_part, number]).groupby(self.base.rows[is_in_part]).mean()
            attention[means.index, number] = means
        return attention

    def answers_right(self) -> np.ndarray:
        """Return [rows]: whether p is the unpatched base's likeliest option."""
        (scores,) = self.base.reruns.score([], np.zeros((1, 0, self.model.heads), bool))
        return np.asarray(scores.argmax(axis=1) == 0)

    @torch.no_grad()
    def _read_weights(self, heads: pd.DataFrame) -> np.ndarray:
        """Return [entries, heads, tokens]: these heads' patterns at every entry of the base."""
        base = self.base
        weights = np.zeros((len(base.tokens), len(heads), base.tokens.max() + 1), np.float32)
        entries_by_row = base.by_row(np.arange(len(base.tokens)), np.ones(len(base.tokens), bool))

        def read(
            layer: int, positions: np.ndarray, places: np.ndarray, entries: np.ndarray, attend: Attend, *inputs: Tensor
        ) -> Tensor:
            query, key, _ = inputs
            found = weigh_positions(attend, query, key, positions, places).cpu().numpy()[..., : weights.shape[-1]]
            for number in np.flatnonzero(heads.layer == layer):
                weights[entries, number, : found.shape[-1]] = found[:, heads["head"].iloc[number]]
            return attend(*inputs)

        for chunk, recording in from_embeddings(self.model, base.queries, base.reruns.recording):
            for rows, batch in recording.batches(np.arange(len(chunk))):
                entries, owners = entries_by_row.take(chunk[rows])
                places = batch.sites.cpu().numpy()[owners] + base.offsets[entries]
                arguments = (batch.layout.positions[0], places, entries)
                with intercepted(self.model, {layer: partial(read, layer, *arguments) for layer in set(heads.layer)}):
                    batch.finish(EMBEDDINGS, None)
        return weights

    def _mark_targets(self) -> np.ndarray:
        """Return [rows, TARGETS, tokens], in which each token of a base belongs to one target.

        The first token is `elsewhere`, since many heads rest on it when they have nothing to do.
        """
        passages = restore(self.rows, "base")
        questions = [self.prompt.ask(passage, order) for passage, order in zip(passages, self.rows.order, strict=True)]
        targets = np.full((len(self.rows), self.base.tokens.max() + 1), TARGETS.index("elsewhere"))

        def mark(target: str, span: str) -> None:
            for row, tokens in enumerate(locate_span(self.model, questions, span)):
                targets[row, max(1, tokens.start) : tokens.stop] = TARGETS.index(target)

        for person in PERSON_ROLES:
            mark(f"{person}_rest", span=f"{person}_sentence")
            mark(f"{person}_noun", span=f"{person}_noun")
            mark(f"{person}_pronoun", span=f"{person}_pronoun")
        mark("noun", span=ASKED_NOUN)
        is_after_noun = self.base.offsets > 0
        targets[self.base.rows[is_after_noun], self.base.tokens[is_after_noun]] = TARGETS.index("after_noun")
        return np.asarray(targets[:, None] == np.arange(len(TARGETS))[:, None], np.float32)


class _Run(NamedTuple):
    """The order run or the control run."""

    suffixes: Suffixes
    writes: list[Write]  # that make it so
    heads: Mapping[int, Tensor]  # its heads' outputs, as [entries, size] for each layer


class PointerPatcher:
    """Patches sets of heads on one side of a whole vector, as a `circuit_search.Patcher`.

    A *slot* is one of the PARTS and a layer. The model runs only once something is asked.
    """

    def __init__(self, passages: Passages, reference: Reference) -> None:
        self.passages = passages
        self.model = passages.model
        self.reference = reference
        self.groups = passages.rows.occupation.to_numpy()
        self.is_before = reference.side == "before"
        self.layers = range(reference.layer + 1) if self.is_before else range(reference.layer + 1, self.model.layers)
        self.parts = [reference.position] if self.is_before else list(PARTS)
        self.slots = list(product(self.parts, self.layers))
        every_head = [(layer, head, part) for part, layer in self.slots for head in range(self.model.heads)]
        heads = pd.DataFrame(every_head, columns=HEAD_COLUMNS)
        self.heads = heads.assign(place=heads.position.map(PARTS.index))

    @property
    def effect(self) -> np.ndarray:
        """The effect in each row."""
        order_margins, control_margins = self._unpatched
        return np.asarray(order_margins - control_margins)

    def patched(self, sets: Sequence[np.ndarray]) -> np.ndarray:
        """Give [sets, rows]: the effect of patching each set from the order run into the control run."""
        order, control = self._runs
        _, control_margins = self._unpatched
        return np.asarray(self._score(control, order, sets) - control_margins)

    def lost(self, sets: Sequence[np.ndarray]) -> np.ndarray:
        """Give [sets, rows]: the effect that is lost by patching each set from the control run into the order run."""
        order, control = self._runs
        order_margins, _ = self._unpatched
        return np.asarray(order_margins - self._score(order, control, sets))

    def estimate(self, heads: np.ndarray) -> np.ndarray:
        """Give [heads]: each one's mean effect by attribution."""
        return np.asarray(self._estimates[heads])

    @cached_property
    def _estimates(self) -> np.ndarray:
        """Every head's estimate, from moving all of them in the base by the difference between the two runs."""
        base = self.passages.base
        order, control = self._runs
        is_moved = np.any([base.parts[part] for part in self.parts], axis=0)
        outputs = {}
        for layer in self.layers:
            moved = self.passages.base_heads[layer] + order.heads[layer] - control.heads[layer]
            outputs[layer] = take(moved, 0, np.flatnonzero(is_moved))

        offsets = base.by_row(base.offsets, is_moved)
        q_index = np.ones((1, len(self.groups)), int)
        (by_entry,) = attribute(self.model, base.queries, offsets, "head", outputs, q_index, base.reruns.recording)
        by_part = [by_entry[..., base.parts[part][is_moved]].sum(axis=-1) for part in self.parts]  # [layers, heads]
        return np.asarray(np.stack(by_part).ravel() / len(self.groups))

    @cached_property
    def _runs(self) -> list[_Run]:
        """The order run and the control run."""
        if self.is_before:
            return [_Run(source, [], source.read("head", self.layers)) for source in self.passages.sources]
        base = self.passages.base
        layer, position, _ = self.reference
        runs = []
        for source in self.passages.sources:
            vectors = source.read("residual", [layer])[layer]
            writes = [base.write("residual", layer, base.parts[position], vectors)]
            runs.append(_Run(base, writes, base.read("head", self.layers, writes)))
        return runs

    @cached_property
    def _unpatched(self) -> list[np.ndarray]:
        """The [rows] margins of the order run and of the control run."""
        return [self._score(run, run, [NO_HEADS])[0] for run in self._runs]

    def _score(self, run: _Run, donor: _Run, sets: Sequence[np.ndarray]) -> np.ndarray:
        """Give [sets, rows]: the run's margins when each set of heads takes the donor's outputs."""
        suffixes = run.suffixes
        head_writes = [
            suffixes.write("head", layer, suffixes.parts[part], donor.heads[layer]) for part, layer in self.slots
        ]
        is_patched = np.zeros((len(sets), len(self.heads)), bool)
        for marks, heads in zip(is_patched, sets, strict=True):
            marks[heads] = True
        always = np.ones((len(sets), len(run.writes), self.model.heads), bool)
        variants = np.concatenate([always, is_patched.reshape(len(sets), len(self.slots), -1)], axis=1)
        writes = [*run.writes, *head_writes]
        if not self.is_before:
            return self.passages.score(writes, variants)

        layer, position, _ = self.reference
        at_vector = suffixes.parts[position]
        (by_set,) = suffixes.reruns.read(writes, variants, [Read("residual", layer, suffixes.tokens[at_vector])])
        base_tokens = one_each(self.passages.base.tokens[at_vector])
        vector_writes = [Write("residual", layer, np.ones(1, bool), base_tokens, vectors) for vectors in by_set]
        each_alone = np.eye(len(sets), dtype=bool)[:, :, None].repeat(self.model.heads, axis=2)
        return self.passages.score(vector_writes, each_alone)
