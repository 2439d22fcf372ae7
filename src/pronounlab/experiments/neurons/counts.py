"""The job that selects neurons, and its tables: the neurons, and their numbers by label and depth.

Figure 2 and Table 9 are those of You et al. In every table the column `gender` holds the label.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from pronounlab.experiments.job import Job
from pronounlab.experiments.neurons.selection import SelectedNeurons, select
from pronounlab.experiments.neurons.settings import MethodSettings, NeuronMethod
from pronounlab.files.artifacts import read_arrays, read_metadata
from pronounlab.tasks.gender.labels import GENDERS

#: The first layer of each group of layers in Table 9.
GROUP_STARTS = (0, 6, 16, 26)


def run(job: Job, method: NeuronMethod, criteria: MethodSettings, seed: int) -> None:
    """Select one method's neurons from the stored statistics, and write their tables."""
    statistics = read_arrays(job.input.statistics)
    labels = read_labels(job.input.statistics)
    selection = select(statistics, method, criteria, seed)

    job.provenance["labels"] = labels
    job.write(
        neurons=list_neurons(selection, labels),
        layers=count_by_layer(selection, labels),
        groups=count_by_group(selection, labels),
        counts=count_by_gender(selection, labels).assign(**count_significant(selection, statistics)),
    )


def read_labels(path: Path) -> list[str]:
    """Read the labels of stored statistics or neurons. Formats 1 and 2 knew only the genders, and name none."""
    return list(read_metadata(path).get("labels", GENDERS))


def list_neurons(selection: SelectedNeurons, labels: Sequence[str] = GENDERS) -> pd.DataFrame:
    """Return a row for each label's every neuron, with its score. Masks are made from this table."""
    label_numbers, layers, neurons = np.nonzero(selection.chosen)
    return pd.DataFrame(
        {
            "gender": np.array(labels)[label_numbers],
            "layer": layers,
            "neuron": neurons,
            "score": selection.scores[selection.chosen],
        }
    )


def count_by_layer(selection: SelectedNeurons, labels: Sequence[str] = GENDERS) -> pd.DataFrame:
    """Count each label's neurons in each layer (Figure 2), after the caps and before them."""
    selected = selection.chosen.sum(axis=2)  # [labels, layers]
    label_numbers, layers = np.indices(selected.shape)
    return pd.DataFrame(
        {
            "gender": np.array(labels)[label_numbers.ravel()],
            "layer": layers.ravel(),
            "selected": selected.ravel(),
            "before_caps": selection.candidates.sum(axis=2).ravel(),
        }
    )


def count_by_gender(selection: SelectedNeurons, labels: Sequence[str] = GENDERS) -> pd.DataFrame:
    """Count each label's neurons, also as a share of all the model's, and say whether a cap removed any."""
    before_caps = selection.candidates.sum(axis=(1, 2))
    within_layer_cap = selection.within_layer_cap.sum(axis=(1, 2))
    selected = selection.chosen.sum(axis=(1, 2))
    neurons_in_model = selection.chosen[0].size
    return pd.DataFrame(
        {
            "gender": labels,
            "selected": selected,
            "before_caps": before_caps,
            "share": selected / neurons_in_model,
            "share_before_caps": before_caps / neurons_in_model,
            "layer_cap_binds": within_layer_cap < before_caps,
            "total_cap_binds": selected < within_layer_cap,
        }
    )


def count_significant(selection: SelectedNeurons, statistics: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Count each label's significant neurons. Only `selected_significant` depends on the method.

    `halves_overlap` is the share that both halves of the corpus find, of those that either half finds.
    """
    significant = statistics["significant"]
    in_both_halves, in_either_half = statistics["halves"].T
    return {
        "significant": significant.sum(axis=(1, 2)),
        "large": statistics["large"].sum(axis=(1, 2)),
        "halves_overlap": in_both_halves / np.maximum(in_either_half, 1),
        "selected_significant": (significant & selection.chosen).sum(axis=(1, 2)),
    }


def count_by_group(selection: SelectedNeurons, labels: Sequence[str] = GENDERS) -> pd.DataFrame:
    """Give the share of a label's neurons that lies in each group of layers (Table 9).

    The rows of `any` are of all labels together, and count a neuron with two labels once.
    """
    chosen_for_any = np.asarray(selection.chosen.any(axis=0))
    candidates_for_any = np.asarray(selection.candidates.any(axis=0))
    tables = [_share_by_group("any", chosen_for_any, candidates_for_any)]
    for number, label in enumerate(labels):
        tables.append(_share_by_group(label, selection.chosen[number], selection.candidates[number]))
    return pd.concat(tables, ignore_index=True)


def _share_by_group(label: str, chosen: np.ndarray, candidates: np.ndarray) -> pd.DataFrame:
    """Return one label's rows of Table 9. `chosen` and `candidates` mark its neurons, [layers, neurons]."""
    depth = len(chosen)
    first_layers = np.array([start for start in GROUP_STARTS if start < depth])
    last_layers = np.append(first_layers[1:], depth) - 1
    selected = np.add.reduceat(np.count_nonzero(chosen, axis=1), first_layers)
    before_caps = np.add.reduceat(np.count_nonzero(candidates, axis=1), first_layers)
    return pd.DataFrame(
        {
            "gender": label,
            "first_layer": first_layers,
            "last_layer": last_layers,
            "selected": selected,
            "before_caps": before_caps,
            "share": selected / max(selected.sum(), 1),
            "share_before_caps": before_caps / max(before_caps.sum(), 1),
        }
    )
