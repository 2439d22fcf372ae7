"""A selection as tables: its neurons, and how they spread over the layers (Figure 2, Table 9)."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from pronounlab.experiments.job import Job
from pronounlab.experiments.neurons.selection import SelectedNeurons, select
from pronounlab.experiments.neurons.settings import MethodSettings, NeuronMethod
from pronounlab.files.artifacts import read_arrays, read_metadata
from pronounlab.tasks.gender.labels import GENDERS

GROUP_STARTS = (0, 6, 16, 26)


def run(job: Job, method: NeuronMethod, criteria: MethodSettings, seed: int) -> None:
    statistics = read_arrays(job.input.statistics)
    selection = select(statistics, method, criteria, seed)
    labels = job.provenance["labels"] = read_labels(job.input.statistics)
    job.write(
        neurons=list_neurons(selection, labels),
        layers=count_by_layer(selection, labels),
        groups=count_by_group(selection, labels),
        counts=count_by_gender(selection, labels).assign(**count_significant(selection, statistics)),
    )


def read_labels(path: Path) -> list[str]:
    """Of statistics or of a neuron set. Formats 1 and 2 knew only the genders."""
    return list(read_metadata(path).get("labels", GENDERS))


def list_neurons(selection: SelectedNeurons, labels: Sequence[str] = GENDERS) -> pd.DataFrame:
    gender, layer, neuron = np.nonzero(selection.chosen)
    columns = {"layer": layer, "neuron": neuron, "score": selection.scores[selection.chosen]}
    return pd.DataFrame({"gender": np.array(labels)[gender]} | columns)


def count_by_layer(selection: SelectedNeurons, labels: Sequence[str] = GENDERS) -> pd.DataFrame:
    gender, layer = np.indices(selection.chosen.shape[:2]).reshape(2, -1)
    counts = {
        "selected": selection.chosen.sum(axis=2).ravel(),
        "before_caps": selection.candidates.sum(axis=2).ravel(),
    }
    return pd.DataFrame({"gender": np.array(labels)[gender], "layer": layer} | counts)


def count_by_gender(selection: SelectedNeurons, labels: Sequence[str] = GENDERS) -> pd.DataFrame:
    candidates, within, chosen = (marks.sum(axis=(1, 2)) for marks in selection[1:])
    return pd.DataFrame(
        {
            "gender": labels,
            "selected": chosen,
            "before_caps": candidates,
            "share": chosen / selection.chosen[0].size,
            "share_before_caps": candidates / selection.chosen[0].size,
            "layer_cap_binds": within < candidates,
            "total_cap_binds": chosen < within,
        }
    )


def count_significant(selection: SelectedNeurons, statistics: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Count each label's significant neurons. Only `selected_significant` depends on the method."""
    significant, (both, either) = statistics["significant"], statistics["halves"].T
    return {
        "significant": significant.sum(axis=(1, 2)),
        "large": statistics["large"].sum(axis=(1, 2)),
        "halves_overlap": both / np.maximum(either, 1),
        "selected_significant": (significant & selection.chosen).sum(axis=(1, 2)),
    }


def count_by_group(selection: SelectedNeurons, labels: Sequence[str] = GENDERS) -> pd.DataFrame:
    """The share of a label's neurons in each group of layers. `any` counts a neuron with two labels once."""
    depth = selection.chosen.shape[1]
    first = np.array([start for start in GROUP_STARTS if start < depth])
    frames = []
    for gender, own in {"any": list(range(len(labels))), **{name: [i] for i, name in enumerate(labels)}}.items():
        chosen, candidates = (
            np.add.reduceat(marks[own].any(axis=0).sum(axis=1), first)
            for marks in (selection.chosen, selection.candidates)
        )
        group = {"gender": gender, "first_layer": first, "last_layer": np.append(first[1:], depth) - 1}
        shares = {"share": chosen / max(chosen.sum(), 1), "share_before_caps": candidates / max(candidates.sum(), 1)}
        frames.append(pd.DataFrame(group | {"selected": chosen, "before_caps": candidates} | shares))
    return pd.concat(frames, ignore_index=True)
