"""For notebooks. Each function imports what it needs, because every job imports the package."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd
    from transformers import PreTrainedModel


def load_neurons(
    study: Path | str | None = None, *, model: str | None = None, corpus: str | None = None, method: str = "exclusivity"
) -> "pd.DataFrame":
    """A finished study's neuron set, with the columns `gender`, `layer`, `neuron` and `score`.

    `study` is a folder such as `results/demo`. Whatever has only one choice may be left out.
    """
    from pronounlab.artifacts import read_frame
    from pronounlab.finished import find_method

    return read_frame(find_method(study, model, corpus, method) / "neurons.parquet")


@contextmanager
def mask_neurons(model: "PreTrainedModel", neurons: "pd.DataFrame", keep: str, gain: float = 1.0) -> Iterator[None]:
    """Within the block, the other labels' neurons are zero in every forward pass of a transformers model.

    The neurons of the label `keep` stay, times `gain`. No weight is changed.
    """
    from pronounlab.model.anatomy import Anatomy
    from pronounlab.model.families import find_family
    from pronounlab.neurons.masking import keep_only

    text = getattr(model.base_model, "language_model", model)  # beside a vision tower
    with keep_only(Anatomy(text, find_family(text.config.to_dict(), "This model")), neurons, keep, gain):
        yield
