"""Reading what a finished study has stored, and masking its neurons in a plain transformers model.

Each function imports what it needs, because every job imports the package, and with it this module.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from pronounlab.api.checks import check_neurons, check_number, check_path, check_study, check_type
from pronounlab.errors import InputError

if TYPE_CHECKING:
    import pandas as pd
    from transformers import PreTrainedModel

    from pronounlab.api.subspaces import Subspace


def load_table(study: Path | str | None, name: str) -> "pd.DataFrame":
    """Read one of a finished study's tables, such as `claims` or `das`. Text comes back as it was written."""
    from pronounlab.files.finished import find_table
    from pronounlab.files.tables import read_result

    check_study(study, name=name)
    return read_result(find_table(study, name))


def load_rotation(
    study: Path | str | None, mechanism: str, *, model: str | None = None, condition: str = "main"
) -> "Subspace":
    """Read the frozen subspace of the mechanism `G`, `R` or `S`. The model may be left out if there is only one."""
    from pronounlab.api.subspaces import read_subspace
    from pronounlab.files.finished import find_rotation

    check_study(study, mechanism=mechanism, model=model, condition=condition)
    path = find_rotation(study, model, condition, mechanism)
    subspace = read_subspace(path)
    if subspace is None:
        raise InputError(f"{path}: {mechanism} was not testable under this condition, so it has no rotation.")
    return subspace


def load_instances(
    study: Path | str | None = None, *, condition: str = "main", templates: Path | str | None = None
) -> "pd.DataFrame":
    """Read the instances of base accuracy: each `sentence` with its blank, its `options`, and the `gold` one.

    `Model.score` takes the table as it is. To score as the prompt `cloze` does in a study, pass `whole=False`, and
    also `bos=False` if the model's tokenizer adds no start token. An export that holds no sentences needs the path of
    the `templates` that they were built from, such as RUFF's zip.
    """
    from pronounlab.experiments.behaviour.stored import read_instances
    from pronounlab.files.finished import find_instances
    from pronounlab.tasks.pronouns.instances import BLANK

    check_study(study, condition=condition)
    instances, pronouns = read_instances(find_instances(study, condition), _check_templates(templates))

    options = []
    gold = []
    for text, case, right_set in zip(instances.text, instances["case"], instances.g, strict=True):
        before_blank, _, _ = text.partition(BLANK)
        forms = [pronouns.inflect(name, case, before_blank) for name in pronouns.names]
        options.append(forms)
        gold.append(forms[pronouns.names.index(right_set)])

    sentences = instances.drop(columns="text_spans").rename(columns={"text": "sentence"})
    return sentences.assign(options=options, gold=gold)


def load_answers(
    study: Path | str | None = None,
    *,
    model: str | None = None,
    condition: str = "main",
    templates: Path | str | None = None,
) -> "pd.DataFrame":
    """Read the answers of base accuracy.

    Each `sentence` comes with the `prediction`, whether that is `correct`, and its `kind` of error. An export that
    holds no sentences gives that column only with the path of the `templates`, such as RUFF's zip.
    """
    from pronounlab.experiments.behaviour.stored import read_answers
    from pronounlab.files.finished import find_run

    check_study(study, model=model, condition=condition)
    return read_answers(find_run(study, model, condition), _check_templates(templates))


def _check_templates(templates: Path | str | None) -> Path | None:
    return None if templates is None else check_path(templates, "templates")


def load_neurons(
    study: Path | str | None = None, *, model: str | None = None, corpus: str | None = None, method: str = "exclusivity"
) -> "pd.DataFrame":
    """Read a finished study's neuron set, with the columns `gender`, `layer`, `neuron` and `score`.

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
    check_number(gain, "gain")

    # A multimodal model keeps its language model beside a vision tower.
    language_model = getattr(network.base_model, "language_model", network)
    adapter = ModelAdapter(language_model, find_family(language_model, "This model"))
    # What has been compiled would run on without the mask.
    with keep_only(adapter, neurons, keep, gain), torch.compiler.set_stance("force_eager"):
        yield
