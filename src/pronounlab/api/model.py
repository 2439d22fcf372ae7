"""A language model, ready for interventions."""

import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import pandas as pd
import torch
from torch import nn

from pronounlab.api.checks import check_finite, check_neurons, check_path, check_type, check_whole
from pronounlab.api.pairs import Pairs
from pronounlab.api.stored import Rotation
from pronounlab.engine.generation import generate
from pronounlab.engine.loading import borrow_model, load_named
from pronounlab.engine.messages import Message, Reply
from pronounlab.engine.tokens import encode_messages
from pronounlab.engine.widening import in_float32, is_narrow, rounds_to
from pronounlab.errors import InputError
from pronounlab.experiments.neurons.masking import locate_neurons
from pronounlab.experiments.tracing.ability import measure_ability
from pronounlab.experiments.tracing.queries import encode_pairs
from pronounlab.experiments.tracing.scoring import score_table
from pronounlab.methods import editing
from pronounlab.methods.ability import doubt_ability
from pronounlab.methods.sites import EACH, PART_PRECISION, Site
from pronounlab.models.adapter import LoadedModel
from pronounlab.models.precision import full_float32

if TYPE_CHECKING:
    from pronounlab.api.subspaces import Subspace

    Target: TypeAlias = Site | Subspace | Rotation | pd.DataFrame

#: The edits whose blocks this thread or asyncio task is in, each with its model.
_EDITS: ContextVar[tuple[tuple["Model", editing.Edit], ...]] = ContextVar("edits", default=())


class Model:
    """`module` is a causal language model from transformers, which may be compiled or wrapped by peft.

    Only its weights are shared, so it is left as it was found. `modules` says where an unlisted architecture keeps its
    parts, and `batch_size` is the number of tokens in a pass. Threads may share a model: their calls take turns.
    """

    def __init__(
        self, module: nn.Module, tokenizer: Any, *, modules: Mapping[str, str] = {}, batch_size: int | None = None
    ) -> None:
        _check_options(modules, batch_size)
        name = getattr(module, "name_or_path", "") or "The model"
        with _plain_torch():
            self._hold(borrow_model(name, module, tokenizer, modules, batch_size=batch_size), None)

    @classmethod
    def load(
        cls,
        name: Path | str,
        *,
        adapter: Path | str | None = None,
        revision: str | None = None,
        precision: Literal["float32", "bfloat16"] = "float32",
        device: Literal["auto", "cpu", "cuda"] = "auto",
        modules: Mapping[str, str] = {},
        batch_size: int | None = None,
    ) -> "Model":
        """Load a model or a LoRA adapter by its hub id or folder. With `adapter`, the name is that adapter's base."""
        check_path(name, "name")
        if adapter is not None:
            check_path(adapter, "adapter")
        check_type(revision, str | None, "revision", "Give a branch, a tag or a commit, as text.")
        if precision not in ("float32", "bfloat16"):
            raise InputError(f"There is no precision {precision!r}. Use float32 or bfloat16.")
        _check_options(modules, batch_size)
        adapter_name = str(adapter) if adapter else None
        read = partial(
            load_named, str(name), revision, device=device, adapter=adapter_name, modules=modules, batch_size=batch_size
        )
        model = cls.__new__(cls)
        with _plain_torch():
            model._hold(read(precision), read)
        return model

    def _hold(self, engine: LoadedModel, read: Callable[[str], LoadedModel] | None) -> None:
        self._engine = engine
        self._read = read  # from its files, in a given precision
        self._float32_engine: LoadedModel | None = None
        self._turn = threading.RLock()  # a pass changes the modules' hooks and blocks while it runs

    def __repr__(self) -> str:
        return f"<{self.name}: {self.layers} layers of {self.heads} heads and width {self.width}>"

    @property
    def name(self) -> str:
        return self._engine.name

    @property
    def tokenizer(self) -> Any:
        return self._engine.tokenizer

    @property
    def layers(self) -> int:
        return self._engine.layers

    @property
    def heads(self) -> int:
        """This is the number of query heads in a layer."""
        return self._engine.heads

    @property
    def width(self) -> int:
        return self._engine.width

    def score(
        self,
        sentences: str | Sequence[str] | pd.DataFrame,
        options: Sequence[str] | None = None,
        *,
        whole: bool = True,
        bos: bool | None = None,
    ) -> pd.DataFrame:
        """Return each option's probability in the blank ___, or after the text if it has no blank.

        The words after the blank count, unless `whole` is false. A table has a `sentence` column, and may have
        `options` and `gold`. With no options at all, the result is each sentence's `logp`. `bos` says whether the
        start-of-text token comes first. By default it does in `logp`, and wherever the tokenizer adds it or the
        model's family needs it.
        """
        with self._turn, _plain_torch(), editing.scoring_under(self._engine, self._edits) as scorer:
            return score_table(self._engine, sentences, options, whole, bos, scorer=scorer)

    def generate(self, prompts: str | Sequence[str], max_new_tokens: int = 32, *, chat: bool = False) -> list[str]:
        """Continue each prompt greedily, up to the end of a line. With `chat`, each prompt is the user's turn."""
        check_whole(max_new_tokens, "max_new_tokens", least=1)
        messages = [Message(text, chat=chat) for text in _list_prompts(prompts)]
        edits = self._edits
        replies: dict[int, Reply] = {}
        with self._turn, _plain_torch():
            tokens = encode_messages(self._engine, messages, max_new_tokens)
            lengths = [len(prompt) for prompt in tokens]
            editing.check_reach(edits, min(lengths))
            for last, rows in editing.group_prompts(edits, lengths).items():
                with editing.applied(self._engine, edits, last):
                    written = generate(self._engine, [tokens[row] for row in rows], max_new_tokens)
                replies.update(zip(rows, written, strict=True))
        return [replies[row].text for row in range(len(messages))]

    @contextmanager
    def edit(self, *targets: "Target | Sequence[Target]", scale: float = 0) -> Iterator[None]:
        """Within the block, each target is ablated, or multiplied by `scale`. Other threads see no change.

        A target is a site, a subspace, or a table of neurons with the columns `layer` and `neuron`. It is edited at
        every token, unless it is a site with a position: a token's index, or `last` for a prompt's last token.
        A sublayer's output is what it adds to the residual stream, after any norm that follows it.
        """
        check_finite(scale, "scale")
        listed = [target for given in targets for target in (given if isinstance(given, list | tuple) else [given])]
        entries = [(self, editing.Edit(self._locate(target), float(scale))) for target in listed]
        _EDITS.set((*_EDITS.get(), *entries))
        try:
            yield
        finally:
            # Blocks that generators hold open may end in any order.
            ended = {id(entry) for entry in entries}
            _EDITS.set(tuple(entry for entry in _EDITS.get() if id(entry) not in ended))

    @property
    def _edits(self) -> list[editing.Edit]:
        return [edit for model, edit in _EDITS.get() if model is self]

    def _locate(self, target: Any) -> Site | editing.Directions | editing.NeuronSet:
        from pronounlab.api.subspaces import Subspace  # which imports this module

        remedy = "Give sites such as Site(2, 'head', head=0), subspaces, or tables of neurons."
        check_type(target, Site | Subspace | Rotation | pd.DataFrame, "targets", remedy)
        if isinstance(target, pd.DataFrame):
            check_neurons(target)
            return editing.NeuronSet(locate_neurons(self._engine, target))
        if isinstance(target, Site):
            target.check(self.layers, self.heads)
            editing.check_position(target)
            return target
        self._check_fit(target.layer, len(target.basis))
        return editing.Directions(target.layer, target.basis)

    def _check_fit(self, layer: int, width: int) -> None:
        if layer >= self.layers or width != self.width:
            raise InputError(
                f"The subspace, of layer {layer} and width {width}, does not fit {self!r}. Use its own model."
            )

    @contextmanager
    def _on_pairs(self, pairs: Pairs, float32: bool = False) -> Iterator[LoadedModel]:
        """Lend the engine to a method that runs these pairs, with this thread's edits in place."""
        edits = self._edits
        with self._turn, _plain_torch():
            engine = self._in_float32() if float32 else self._engine
            with editing.applied(engine, edits, _find_last(engine, pairs, edits)):
                yield engine

    def _in_float32(self) -> LoadedModel:
        """Read the weights again as a study would, since files may hold more digits than a narrow model keeps."""
        if self._read is None or not is_narrow(self._engine):
            return in_float32(self._engine)  # not kept, because the caller may train the weights that it lent
        if self._float32_engine is None:
            remedy = "Call Model.load again, with the precision float32."
            try:
                engine = self._read(PART_PRECISION)
            except InputError as error:
                raise InputError(f"This needs {self.name} in float32 too. {error} {remedy}") from None
            if not rounds_to(engine, self._engine):
                raise InputError(f"This needs {self.name} in float32, and its files have changed. {remedy}")
            self._float32_engine = engine
        return self._float32_engine


def check_model_and_pairs(model: object, pairs: object) -> None:
    check_type(model, Model, "model", "Give Model.load(name) or Model(module, tokenizer).")
    check_type(pairs, Pairs, "pairs", "Give Pairs(frame) or Pairs.read(path).")


def warn_if_unable(engine: LoadedModel, pairs: Pairs, seed: int) -> None:
    """Warn at the line that called the exported function."""
    doubt = doubt_ability(engine.name, pairs.name, measure_ability(engine, pairs, seed))
    if doubt:
        warnings.warn(doubt, stacklevel=3)


@contextmanager
def _plain_torch() -> Iterator[None]:
    """Set the caller's modes aside: methods need gradients under `no_grad` too, and float32 under autocast."""
    with torch.inference_mode(False), torch.enable_grad(), full_float32():
        yield


def _find_last(engine: LoadedModel, pairs: Pairs, edits: Sequence[editing.Edit]) -> int | None:
    """Check the edits' positions against the pairs, and give the last token's index if an edit is there."""
    if all(edit.position == EACH for edit in edits):
        return None
    lengths = [len(query.context) for side in encode_pairs(engine, pairs) for query in side]
    editing.check_reach(edits, min(lengths))
    last, *others = editing.group_prompts(edits, lengths)
    if others:
        raise InputError(
            f"{pairs.name}: under an edit at the last token, all prompts need one length, and these have "
            f"{min(lengths)} to {max(lengths)} tokens. Take pairs of one length, or edit every token."
        )
    return last


def _check_options(modules: Any, batch_size: Any) -> None:
    remedy = "Give a dict from parts to paths, such as {'blocks': 'h'}."
    check_type(modules, Mapping, "modules", remedy)
    for text in (*modules, *modules.values()):
        check_type(text, str, "modules", remedy)
    if batch_size is not None:
        check_whole(batch_size, "batch_size", least=1)


def _list_prompts(prompts: Any) -> list[str]:
    is_several = isinstance(prompts, Iterable) and not isinstance(prompts, str | Mapping | pd.DataFrame)
    listed = list(prompts) if is_several else [prompts]
    for prompt in listed:
        check_type(prompt, str, "prompts", "Give a text or a list of texts.")
    if not listed or not all(listed):
        raise InputError("A prompt is empty. Give some text to go on from.")
    return listed
