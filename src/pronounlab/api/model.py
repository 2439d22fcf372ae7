"""A language model, ready for interventions."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from pronounlab.api.stored import Rotation
from pronounlab.engine.generation import generate, scaled_neurons
from pronounlab.engine.loading import borrow_model, load_named
from pronounlab.engine.messages import Message
from pronounlab.engine.sites import hooked_at
from pronounlab.engine.tokens import encode_messages
from pronounlab.errors import InputError
from pronounlab.experiments.neurons.masking import locate_neurons
from pronounlab.experiments.tasks.scoring import score_blanks, score_texts
from pronounlab.methods.sites import Site
from pronounlab.tasks.pairs.blanks import read_blanks

if TYPE_CHECKING:
    from pronounlab.api.subspaces import Subspace


class Model:
    """`module` is a causal language model from transformers, which may be compiled or wrapped by peft.

    Only its weights are shared, so it is left as it was found. `modules` says where an unlisted architecture keeps its
    parts, and `batch_size` is the number of tokens in a pass.
    """

    def __init__(
        self, module: nn.Module, tokenizer: Any, *, modules: Mapping[str, str] = {}, batch_size: int | None = None
    ) -> None:
        name = getattr(module, "name_or_path", "") or "The model"
        self._engine = borrow_model(name, module, tokenizer, modules, batch_size=batch_size)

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
        """A hub id or a folder, of a model or of a LoRA adapter. With `adapter`, it is that adapter's base."""
        if precision not in ("float32", "bfloat16"):
            raise InputError(f"There is no precision {precision!r}. Use float32 or bfloat16.")
        model, on = cls.__new__(cls), str(adapter) if adapter else None
        model._engine = load_named(str(name), revision, precision, device, on, modules, batch_size=batch_size)
        return model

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
        """In a layer."""
        return self._engine.heads

    @property
    def width(self) -> int:
        return self._engine.width

    def score(
        self,
        sentences: str | Sequence[str] | pd.DataFrame,
        options: Sequence[str] | None = None,
        *,
        whole: bool = False,
    ) -> pd.DataFrame:
        """Each option's probability in the blank ___, or after the text if that has none. `whole` counts the rest too.

        A table has a `sentence` column, and may have `options` and `gold`. With no options at all, the result is each
        sentence's own `logp`.
        """
        listed = [sentences] if isinstance(sentences, str) else sentences
        table = listed if isinstance(listed, pd.DataFrame) else pd.DataFrame({"sentence": list(listed)})
        if "sentence" not in table or table.empty:
            raise InputError("There is nothing to score. Give sentences, or a table with the column `sentence`.")
        if options is None and "options" not in table:
            return table.assign(logp=score_texts(self._engine, table.sentence.tolist()))
        scores = score_blanks(self._engine, read_blanks(table, "sentences", options, table.get("gold")), whole)
        return table.assign(**{column: scores[column].to_numpy() for column in scores})

    def generate(self, prompts: str | Sequence[str], max_new_tokens: int = 32, *, chat: bool = False) -> list[str]:
        """Greedily, up to the end of a line. With `chat`, each prompt is the user's turn."""
        messages = [Message(text, chat=chat) for text in ([prompts] if isinstance(prompts, str) else prompts)]
        if not messages or not all(message.text for message in messages):
            raise InputError("A prompt is empty. Give some text to go on from.")
        replies = generate(self._engine, encode_messages(self._engine, messages, max_new_tokens), max_new_tokens)
        return [reply.text for reply in replies]

    @contextmanager
    def edit(self, *targets: "Site | Subspace | Rotation | pd.DataFrame", scale: float = 0) -> Iterator[None]:
        """Within the block, each target is ablated, or multiplied by `scale`, at every token.

        A target is a head or another site, a subspace, or a table of neurons with the columns `layer` and `neuron`.
        """
        with ExitStack() as edits:
            for target in targets:
                edits.enter_context(self._scaled(target, scale))
            yield

    def _scaled(
        self, target: "Site | Subspace | Rotation | pd.DataFrame", scale: float
    ) -> AbstractContextManager[None]:
        engine = self._engine
        if isinstance(target, pd.DataFrame):
            factors = np.ones((engine.layers, engine.neurons), np.float32)
            factors[tuple(locate_neurons(engine, target).T)] = scale
            return scaled_neurons(engine, factors)
        if isinstance(target, Site):
            target.check(engine.layers, engine.heads)
            heads = torch.ones(1 if target.head is None else engine.heads, 1)
            heads[target.head or 0] = scale
            # Scaling a head's weights scales its output.
            component = "head" if target.component == "attention_weights" else target.component
            hook = {target.layer: lambda x: (x.unflatten(-1, (len(heads), -1)) * heads.to(x)).flatten(-2)}
            return hooked_at(engine, component, hook)
        self._check_fit(target.layer, len(target.basis))
        basis = torch.tensor(target.basis, device=next(engine.block(target.layer).parameters()).device)

        def scale_subspace(x: Tensor) -> Tensor:
            return x + ((scale - 1) * (x.float() @ basis) @ basis.T).to(x)

        return hooked_at(engine, "residual", {target.layer: scale_subspace})

    def _check_fit(self, layer: int, width: int) -> None:
        if layer >= self.layers or width != self.width:
            raise InputError(
                f"The subspace, of layer {layer} and width {width}, does not fit {self!r}. Use its own model."
            )
