"""A selection as tables: its neurons, and how they spread over the layers (Figure 2, Table 9)."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from pronounlab.experiments.job import Job
from pronounlab.experiments.neurons.selection import Selection, select
from pronounlab.experiments.neurons.settings import Method, MethodSettings
from pronounlab.files.artifacts import read_arrays
from pronounlab.tasks.gender.labels import GENDERS

GROUP_STARTS = (0, 6, 16, 26)


def run(job: Job, method: Method, criteria: MethodSettings, seed: int) -> None:
    statistics = read_arrays(job.input.statistics)
    selection = select(statistics, method, criteria, seed)
    job.write(
        neurons=list_neurons(selection),
        layers=count_by_layer(selection),
        groups=count_by_group(selection),
        counts=count_by_gender(selection).assign(**count_significant(selection, statistics)),
    )


def list_neurons(selection: Selection) -> pd.DataFrame:
    gender, layer, neuron = np.nonzero(selection.chosen)
    columns = {"layer": layer, "neuron": neuron, "score": selection.scores[selection.chosen]}
    return pd.DataFrame({"gender": np.array(GENDERS)[gender]} | columns)


def count_by_layer(selection: Selection) -> pd.DataFrame:
    gender, layer = np.indices(selection.chosen.shape[:2]).reshape(2, -1)
    counts = {
        "selected": selection.chosen.sum(axis=2).ravel(),
        "before_caps": selection.candidates.sum(axis=2).ravel(),
    }
    return pd.DataFrame({"gender": np.array(GENDERS)[gender], "layer": layer} | counts)


def count_by_gender(selection: Selection) -> pd.DataFrame:
    candidates, within, chosen = (marks.sum(axis=(1, 2)) for marks in selection[1:])
    return pd.DataFrame(
        {
            "gender": GENDERS,
            "selected": chosen,
            "before_caps": candidates,
            "share": chosen / selection.chosen[0].size,
            "share_before_caps": candidates / selection.chosen[0].size,
            "layer_cap_binds": within < candidates,
            "total_cap_binds": chosen < within,
        }
    )


def count_significant(selection: Selection, statistics: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Only the last depends on the method. Statistics in format 1 have none of this."""
    if "significant" not in statistics:
        return {}
    significant, (both, either) = statistics["significant"], statistics["halves"].T
    return {
        "significant": significant.sum(axis=(1, 2)),
        "large": statistics["large"].sum(axis=(1, 2)),
        "halves_overlap": both / np.maximum(either, 1),
        "selected_significant": (significant & selection.chosen).sum(axis=(1, 2)),
    }


def count_by_group(selection: Selection) -> pd.DataFrame:
    """The share of a label's neurons in each group of layers. `any` counts a neuron with two labels once."""
    depth = selection.chosen.shape[1]
    first = np.array([start for start in GROUP_STARTS if start < depth])
    frames = []
    for gender, labels in {"any": list(range(len(GENDERS))), **{name: [i] for i, name in enumerate(GENDERS)}}.items():
        chosen, candidates = (
            np.add.reduceat(marks[labels].any(axis=0).sum(axis=1), first)
            for marks in (selection.chosen, selection.candidates)
        )
        group = {"gender": gender, "first_layer": first, "last_layer": np.append(first[1:], depth) - 1}
        shares = {"share": chosen / max(chosen.sum(), 1), "share_before_caps": candidates / max(candidates.sum(), 1)}
        frames.append(pd.DataFrame(group | {"selected": chosen, "before_caps": candidates} | shares))
    return pd.concat(frames, ignore_index=True)
