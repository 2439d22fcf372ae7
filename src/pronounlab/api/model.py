"""The model that Python users hold: it scores, generates, and is edited within a `with` block."""

import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from torch import nn

from pronounlab.api.checks import (
    as_list,
    check_neurons,
    check_number,
    check_path,
    check_type,
    check_vector,
    check_whole,
)
from pronounlab.api.pairs import Pairs
from pronounlab.api.subspaces import Subspace
from pronounlab.engine.generation import Sampling, Stop, sample
from pronounlab.engine.loading import borrow_model, load_named
from pronounlab.engine.messages import Message, Reply, with_start
from pronounlab.engine.tokens import encode_messages
from pronounlab.engine.tree import Tokens
from pronounlab.engine.widening import in_float32, is_narrow, rounds_to
from pronounlab.errors import InputError
from pronounlab.experiments.neurons.masking import locate_neurons
from pronounlab.experiments.tracing.ability import measure_ability
from pronounlab.experiments.tracing.attention import locate_in_bases
from pronounlab.experiments.tracing.queries import encode_sides
from pronounlab.experiments.tracing.scoring import score_table
from pronounlab.methods import editing
from pronounlab.methods.ability import doubt_ability
from pronounlab.methods.activations import Indices, index_position, read_activations
from pronounlab.methods.sites import EACH, PART_PRECISION, Site
from pronounlab.models.adapter import LoadedModel
from pronounlab.models.precision import full_float32
from pronounlab.tasks.pairs.table import check_bos

#: What `Model.edit` can act on. The table is one of neurons.
Target: TypeAlias = Site | Subspace | pd.DataFrame
#: Reads a model from its files, in a given precision.
Loader = Callable[[str], LoadedModel]


class _OpenEdit(NamedTuple):
    """An edit whose `with` block has not ended, and the model that it is for."""

    model: "Model"
    edit: editing.Edit


#: The edits whose blocks this thread or asyncio task is in.
_OPEN_EDITS: ContextVar[tuple[_OpenEdit, ...]] = ContextVar("edits", default=())


class Model:
    """A language model, ready for interventions.

    `module` is a causal language model from transformers, which may be compiled or wrapped by peft. Only its weights
    are shared, so it is left as it was found. `modules` says where an unlisted architecture keeps its parts, and
    `batch_size` is the number of tokens in a pass. Threads may share a model: their calls take turns.
    """

    def __init__(
        self, module: nn.Module, tokenizer: Any, *, modules: Mapping[str, str] = {}, batch_size: int | None = None
    ) -> None:
        _check_options(modules, batch_size)
        name = getattr(module, "name_or_path", "") or "The model"
        with _plain_torch():
            engine = borrow_model(name, module, tokenizer, modules, batch_size=batch_size)
        self._hold(engine, loader=None)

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

        loader = partial(
            load_named,
            str(name),
            revision,
            device=device,
            adapter=str(adapter) if adapter else None,
            modules=modules,
            batch_size=batch_size,
        )
        with _plain_torch():
            engine = loader(precision)
        # `__init__` would borrow a module, and this one is loaded already.
        model = cls.__new__(cls)
        model._hold(engine, loader)
        return model

    def _hold(self, engine: LoadedModel, loader: Loader | None) -> None:
        """Set the attributes. A borrowed module has no loader, since its files are unknown."""
        self._engine = engine
        self._loader = loader
        self._float32_engine: LoadedModel | None = None
        # A pass changes the modules' hooks and blocks while it runs, so threads must take turns.
        self._turn = threading.RLock()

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

    def generate(
        self,
        prompts: str | Sequence[str],
        max_new_tokens: int = 32,
        *,
        chat: bool = False,
        temperature: float = 0,
        samples: int = 1,
        seed: int = 0,
        stop: Stop | None = None,
    ) -> list[str]:
        """Continue each prompt up to the end of a line. With `chat`, each prompt is the user's turn.

        At a `temperature` of 0, each token is the likeliest. Above that it is drawn from softmax(logits / temperature),
        and the result has the first prompt's `samples` texts, then the second's, and so on. The same `seed` gives a
        prompt the same texts, whichever other prompts there are. `stop` gets a text after each of its tokens, and
        ends it by returning true.
        """
        check_whole(max_new_tokens, "max_new_tokens", least=1)
        check_number(temperature, "temperature")
        check_whole(samples, "samples", least=1)
        check_whole(seed, "seed")
        check_type(stop, Callable | None, "stop", "Give a function of the text so far, such as `lambda t: '.' in t`.")
        sampling = Sampling(int(samples), float(temperature), int(seed))
        messages = [Message(text, chat=chat) for text in _list_prompts(prompts)]
        edits = self._edits

        replies: dict[int, list[Reply]] = {}
        with self._turn, _plain_torch():
            tokens = encode_messages(self._engine, messages, max_new_tokens)
            lengths = [len(prompt) for prompt in tokens]
            editing.check_reach(edits, min(lengths))
            # Under an edit at the last token, only prompts of one length can run together.
            for last_token, rows in editing.group_prompts(edits, lengths).items():
                group_tokens = [tokens[row] for row in rows]
                with editing.applied(self._engine, edits, last_token):
                    group_replies = sample(self._engine, group_tokens, max_new_tokens, sampling, stop)
                replies.update(zip(rows, group_replies, strict=True))
        return [reply.text for row in range(len(messages)) for reply in replies[row]]

    def activations(
        self,
        prompts: str | Sequence[str] | Pairs,
        sites: Site | Iterable[Site],
        *,
        chat: bool = False,
        bos: bool | None = None,
    ) -> pd.DataFrame:
        """Return what the model has at the sites, with a row for each site, head, `prompt` and token.

        `vector` is the activation, as a float32 array. `token` and `index` say where it was read, and `tokens` has the
        texts of the prompt's tokens up to there. For `attention_weights`, vector[i] is the weight on tokens[i].
        A `query` or `key` is read after any norm, and before any rotation by position.

        A site without a position is read at the last token. Of pairs, the bases are read, and their named positions
        can be used. With `chat`, each text is the user's turn. `bos` says whether the start-of-text token comes first,
        which by default the tokenizer decides.
        """
        _, table = self._read(prompts, list_sites_to_read(self, sites), chat, bos)
        return table

    def _read(self, prompts: Any, sites: Sequence[Site], chat: Any, bos: Any) -> tuple[list[Tokens], pd.DataFrame]:
        """Give the prompts' tokens and the table of `activations`, with this thread's edits in place."""
        check_type(chat, bool, "chat", "Give True or False.")
        check_bos(bos)
        edits = self._edits
        tables = []
        with self._turn, _plain_torch():
            tokens, indices = _locate_in_prompts(self._engine, prompts, sites, chat, bos)
            lengths = [len(prompt) for prompt in tokens]
            editing.check_reach(edits, min(lengths))
            for last_token, rows in editing.group_prompts(edits, lengths).items():
                with editing.applied(self._engine, edits, last_token):
                    tables.append(read_activations(self._engine, {row: tokens[row] for row in rows}, sites, indices))

        # An edit at the last token parts the prompts by their lengths, so their order is restored.
        table = pd.concat(tables, ignore_index=True)
        site_numbers = table.groupby(["component", "layer", "head", "position"], sort=False, dropna=False).ngroup()
        order = np.lexsort([table.prompt, site_numbers])
        return tokens, table.iloc[order].reset_index(drop=True)

    @contextmanager
    def edit(
        self,
        *targets: Target | Sequence[Target],
        scale: float | None = None,
        add: ArrayLike | None = None,
        value: ArrayLike | None = None,
        position: str | int | None = None,
    ) -> Iterator[None]:
        """Within the block, each target is multiplied by `scale`, moved by `add` or set to `value`, or else ablated.

        A target is a site, a subspace, or a table of neurons with the columns `layer` and `neuron`. For a site, `add`
        and `value` are vectors of its size. For a subspace they are coordinates in its `basis`, and all that lies
        outside it is kept. A sublayer's output is what it adds to the residual stream, after any norm that follows it.

        The edit acts at every token, unless `position` or the site names one: a token's index, or `last` for a
        prompt's last token. Other threads see no change.
        """
        factor, shift = _read_change(scale, add, value)
        opened = []
        for target in _list_targets(targets):
            edit = editing.Edit(self._locate(target), factor, shift)
            if position is not None:
                edit = _move_edit(edit, position)
            editing.check_edit(self._engine, edit)
            opened.append(_OpenEdit(self, edit))

        _OPEN_EDITS.set((*_OPEN_EDITS.get(), *opened))
        try:
            yield
        finally:
            # Blocks that generators hold open may end in any order, so only this block's edits are taken out.
            ended = {id(entry) for entry in opened}
            _OPEN_EDITS.set(tuple(entry for entry in _OPEN_EDITS.get() if id(entry) not in ended))

    @property
    def _edits(self) -> list[editing.Edit]:
        """These are the edits that the current thread or asyncio task has open on this model."""
        return [entry.edit for entry in _OPEN_EDITS.get() if entry.model is self]

    def _locate(self, target: Any) -> Site | editing.Directions | editing.NeuronSet:
        """Check that the model has this target of an edit, and give it in the form that `editing` takes."""
        remedy = "Give sites such as Site(2, 'head', head=0), subspaces, or tables of neurons."
        check_type(target, Target, "targets", remedy)
        if isinstance(target, pd.DataFrame):
            check_neurons(target)
            return editing.NeuronSet(locate_neurons(self._engine, target))
        if isinstance(target, Site):
            target.check(self.layers, self.heads)
            return target
        self._check_fit(target)
        return editing.Directions(target.layer, target.basis)

    def _check_fit(self, subspace: Subspace) -> None:
        """Refuse a subspace of a layer or a width that this model does not have."""
        layer = subspace.layer
        width = len(subspace.basis)
        if layer >= self.layers or width != self.width:
            raise InputError(
                f"The subspace, of layer {layer} and width {width}, does not fit {self!r}. Use its own model."
            )

    @contextmanager
    def _unedited(self) -> Iterator[LoadedModel]:
        """Lend the engine to a method that only reads weights."""
        with self._turn, _plain_torch():
            yield self._engine

    @contextmanager
    def _on_pairs(self, pairs: Pairs, float32: bool = False) -> Iterator[LoadedModel]:
        """Lend the engine to a method that runs these pairs, with this thread's edits in place."""
        edits = self._edits
        with self._turn, _plain_torch():
            engine = self._in_float32() if float32 else self._engine
            last_token = _find_last_token(engine, pairs, edits)
            with editing.applied(engine, edits, last_token):
                yield engine

    def _in_float32(self) -> LoadedModel:
        """Give the model in float32: itself, a widened copy, or a second reading of its files."""
        if self._loader is None or not is_narrow(self._engine):
            # A copy is not kept, because the caller may train the weights that it lent.
            return in_float32(self._engine)
        if self._float32_engine is None:
            self._float32_engine = self._load_in_float32(self._loader)
        return self._float32_engine

    def _load_in_float32(self, loader: Loader) -> LoadedModel:
        """Read the weights again as a study would, since files may hold more digits than a narrow model keeps."""
        remedy = "Call Model.load again, with the precision float32."
        try:
            engine = loader(PART_PRECISION)
        except InputError as error:
            raise InputError(f"This needs {self.name} in float32 too. {error} {remedy}") from None
        if not rounds_to(engine, self._engine):
            raise InputError(f"This needs {self.name} in float32, and its files have changed. {remedy}")
        return engine


def check_model(model: object) -> None:
    check_type(model, Model, "model", "Give Model.load(name) or Model(module, tokenizer).")


def check_model_and_pairs(model: object, pairs: object) -> None:
    check_model(model)
    check_type(pairs, Pairs, "pairs", "Give Pairs(frame) or Pairs.read(path).")


def check_site(model: Model, site: Any) -> None:
    """Refuse an entry of the argument `sites` unless it is a site that the model has."""
    check_type(site, Site, "sites", "Give a site or a list of them, such as [Site(1), Site(2, 'head')].")
    site.check(model.layers, model.heads)


def list_sites_to_read(model: Model, sites: Any) -> list[Site]:
    """Turn one site or several into a list of distinct sites that the model has."""
    listed = as_list(sites)
    if not listed:
        raise InputError("There is no site to read. Give at least one.")
    for site in listed:
        check_site(model, site)
    return list(dict.fromkeys(listed))


def _locate_in_prompts(
    engine: LoadedModel, prompts: Any, sites: Sequence[Site], chat: bool, bos: bool | None
) -> tuple[list[Tokens], Indices]:
    """Give the tokens of texts or of pairs' bases, and the indices that the sites' positions have in them."""
    if isinstance(prompts, Pairs):
        if chat or bos is not None:
            raise InputError("Pairs say for themselves how they are read. Leave `chat` and `bos` out.")
        return locate_in_bases(engine, prompts, sites)

    messages = [Message(text, chat=chat) for text in _list_prompts(prompts)]
    if bos is not None:
        messages = [with_start(message, bos) for message in messages]
    tokens = encode_messages(engine, messages)
    return tokens, {site.patched_at: index_position(tokens, site.patched_at) for site in sites}


def warn_if_unable(engine: LoadedModel, pairs: Pairs, seed: int) -> None:
    """Warn if the model is not shown to do the task. The warning names the line that called this one's caller."""
    ability = measure_ability(engine, pairs, seed)
    doubt = doubt_ability(engine.name, pairs.name, ability)
    if doubt:
        warnings.warn(doubt, stacklevel=3)


@contextmanager
def _plain_torch() -> Iterator[None]:
    """Set the caller's modes aside: methods need gradients under `no_grad` too, and float32 under autocast."""
    with torch.inference_mode(False), torch.enable_grad(), full_float32():
        yield


def _find_last_token(engine: LoadedModel, pairs: Pairs, edits: Sequence[editing.Edit]) -> int | None:
    """Check the edits' positions against the pairs, and give the last token's index if an edit is there."""
    if all(edit.position == EACH for edit in edits):
        return None

    lengths = [len(query.context) for queries in encode_sides(engine, pairs).values() for query in queries]
    editing.check_reach(edits, min(lengths))
    last_tokens = list(editing.group_prompts(edits, lengths))
    if len(last_tokens) > 1:
        raise InputError(
            f"{pairs.name}: under an edit at the last token, all prompts need one length, and these have "
            f"{min(lengths)} to {max(lengths)} tokens. Take pairs of one length, or edit every token."
        )
    return last_tokens[0]


def _check_options(modules: Any, batch_size: Any) -> None:
    """Check the options that `Model` and `Model.load` have in common."""
    remedy = "Give a dict from parts to paths, such as {'blocks': 'h'}."
    check_type(modules, Mapping, "modules", remedy)
    for text in (*modules.keys(), *modules.values()):
        check_type(text, str, "modules", remedy)
    if batch_size is not None:
        check_whole(batch_size, "batch_size", least=1)


def _read_change(scale: Any, add: Any, value: Any) -> tuple[float, np.ndarray | None]:
    """Turn the arguments of `Model.edit` into the scale and the shift of x' = scale * x + shift."""
    given = [argument for argument in (scale, add, value) if argument is not None]
    if len(given) > 1:
        raise InputError("An edit takes one of `scale`, `add` and `value`. For two of them, open two edits.")
    if add is not None:
        return 1, check_vector(add, "add")
    if value is not None:
        return 0, check_vector(value, "value")
    if scale is None:
        return 0, None
    check_number(scale, "scale")
    return float(scale), None


def _move_edit(edit: editing.Edit, position: Any) -> editing.Edit:
    """Put an edit at the `position` that `Model.edit` was given, unless its site names another."""
    if not isinstance(position, str):
        check_whole(position, "position")
        position = int(position)
    if isinstance(edit.target, Site) and edit.target.position not in (None, position):
        raise InputError(f"The site is at {edit.target.position!r}, and `position` is {position!r}. Leave one out.")
    return edit.at(position)


def _list_targets(arguments: Iterable[Any]) -> list[Any]:
    """Join the arguments of `Model.edit`, each a target or a list of targets, into one list."""
    targets: list[Any] = []
    for argument in arguments:
        if isinstance(argument, list | tuple):
            targets.extend(argument)
        else:
            targets.append(argument)
    return targets


def _list_prompts(prompts: Any) -> list[str]:
    """Turn one prompt or several into a list of texts, none of them empty."""
    # A dict or a table would pass for a list of its keys.
    listed: list[Any] = [prompts] if isinstance(prompts, Mapping | pd.DataFrame) else as_list(prompts)
    for prompt in listed:
        check_type(prompt, str, "prompts", "Give a text or a list of texts.")
    if not listed or "" in listed:
        raise InputError("A prompt is empty. Give some text to go on from.")
    return listed
