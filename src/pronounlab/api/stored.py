"""What a study has stored. Each function imports what it needs, because every job imports the package."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from pronounlab.api.checks import check_finite, check_neurons, check_study, check_type

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    from pyvene import BoundlessRotatedSpaceIntervention
    from transformers import PreTrainedModel


@dataclass(frozen=True, eq=False)
class Rotation:
    """A mechanism's frozen subspace, for the output of the block `layer` of `model`."""

    matrix: "np.ndarray" = field(repr=False)  # [width, width], orthogonal, with the subspace in its first columns
    boundary: float
    dimensions: int
    mechanism: str
    model: str
    revision: str
    layer: int
    site: str
    boundless: bool = True  # or else it was stored as its basis alone, by `pca` or `low_rank`

    @property
    def basis(self) -> "np.ndarray":
        """[width, dimensions]. As in pyvene, Boundless DAS swaps only half of the first of them."""
        return self.matrix[:, : self.dimensions]

    def to_pyvene(self) -> "BoundlessRotatedSpaceIntervention":
        """With the hard mask, and frozen. It gives the answers that the study's tables count."""
        import torch

        from pronounlab.engine.reference import to_intervention
        from pronounlab.engine.subspaces import BoundlessIntervention, LowRankIntervention

        if not self.boundless:
            return to_intervention(LowRankIntervention(torch.tensor(self.basis)))
        return to_intervention(BoundlessIntervention(torch.tensor(self.matrix), torch.tensor([self.boundary])))


def load_table(study: Path | str | None, name: str) -> "pd.DataFrame":
    """One of a finished study's tables, such as `claims` or `das`. Text comes back as it was written."""
    from pronounlab.files.finished import find_table
    from pronounlab.files.tables import read_result

    check_study(study, name=name)
    return read_result(find_table(study, name))


def load_rotation(
    study: Path | str | None, mechanism: str, *, model: str | None = None, condition: str = "main"
) -> Rotation:
    """The frozen rotation of `G`, `R` or `S`. The model may be left out if there is only one."""
    import numpy as np

    from pronounlab.errors import InputError
    from pronounlab.files.artifacts import read_arrays, read_metadata
    from pronounlab.files.finished import find_rotation

    check_study(study, mechanism=mechanism, model=model, condition=condition)
    path = find_rotation(study, model, condition, mechanism)
    arrays, about = read_arrays(path), read_metadata(path)
    if not arrays:
        raise InputError(f"{path}: {mechanism} was not testable under this condition, so it has no rotation.")
    place = {key: about[key] for key in ("dimensions", "mechanism", "model", "revision", "layer", "site")}
    if (basis := arrays.get("basis")) is None:
        return Rotation(arrays["rotation"], arrays["boundary"].item(), **place)
    matrix = np.hstack([basis, np.linalg.qr(basis, mode="complete")[0][:, basis.shape[1] :]])
    return Rotation(matrix, basis.shape[1] / len(basis), **place, boundless=False)


def load_instances(study: Path | str | None = None, *, condition: str = "main") -> "pd.DataFrame":
    """Read the instances of base accuracy: each `sentence` with its blank, its `options`, and the `gold` one.

    `Model.score` takes the table as it is. To score as the prompt `cloze` does in a study, pass `whole=False`, and
    also `bos=False` if the model's tokenizer adds no start token.
    """
    from pronounlab.files.artifacts import read_frame, read_metadata
    from pronounlab.files.finished import find_instances
    from pronounlab.tasks.pronouns.sets import PAPER, Pronouns

    check_study(study, condition=condition)
    path = find_instances(study, condition)
    rows = read_frame(path)
    pronouns = Pronouns(read_metadata(path).get("pronouns", PAPER))
    before = list(zip(rows["case"], rows.text.str.partition("___")[0], strict=True))
    options = [[pronouns.inflect(name, *own) for name in pronouns.names] for own in before]
    gold = [own[pronouns.names.index(g)] for own, g in zip(options, rows.g, strict=True)]
    return rows.drop(columns="text_spans").rename(columns={"text": "sentence"}).assign(options=options, gold=gold)


def load_answers(
    study: Path | str | None = None, *, model: str | None = None, condition: str = "main"
) -> "pd.DataFrame":
    """Each `sentence` of base accuracy, with the `prediction`, whether it is `correct`, and its `kind` of error."""
    from pronounlab.experiments.behaviour.stored import read_answers
    from pronounlab.files.finished import find_run

    check_study(study, model=model, condition=condition)
    return read_answers(find_run(study, model, condition))


def load_neurons(
    study: Path | str | None = None, *, model: str | None = None, corpus: str | None = None, method: str = "exclusivity"
) -> "pd.DataFrame":
    """A finished study's neuron set, with the columns `gender`, `layer`, `neuron` and `score`.

    `study` is a folder such as `results/demo`. Whatever has only one choice may be left out.
    """
    from pronounlab.files.artifacts import read_frame
    from pronounlab.files.finished import find_method

    check_study(study, model=model, corpus=corpus, method=method)
    return read_frame(find_method(study, model, corpus, method) / "neurons.parquet")


@contextmanager
def mask_neurons(model: "PreTrainedModel", neurons: "pd.DataFrame", keep: str, gain: float = 1.0) -> Iterator[None]:
    """Within the block, the other labels' neurons are zero in every forward pass of a transformers model.

    The neurons of the label `keep` stay, times `gain`. No weight is changed. The mask is on the module
    itself, so it holds in every thread, such as one that streams a reply.
    """
    import torch
    from transformers import PreTrainedModel

    from pronounlab.experiments.neurons.masking import check_label, keep_only
    from pronounlab.models.adapter import ModelAdapter
    from pronounlab.models.paths import find_family, unwrap

    remedy = "Give a model from transformers. A pronounlab.Model has `edit` instead."
    check_type(model, torch.nn.Module, "model", remedy)
    network = unwrap(model)
    check_type(network, PreTrainedModel, "model", remedy)
    check_neurons(neurons, "gender")
    check_type(keep, str, "keep", "Give a label, such as 'feminine'.")
    check_label(neurons, keep)
    check_finite(gain, "gain")
    text = getattr(network.base_model, "language_model", network)  # beside a vision tower
    adapter = ModelAdapter(text, find_family(text, "This model"))
    # What has been compiled would run on without the mask.
    with keep_only(adapter, neurons, keep, gain), torch.compiler.set_stance("force_eager"):
        yield
