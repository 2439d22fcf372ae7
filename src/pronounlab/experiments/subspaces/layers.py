"""Choosing each mechanism's layer from a search's curves (Table 2)."""

import pandas as pd

from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_frames


def run(job: Job, inference_only: bool) -> None:
    job.write(table=select_layers(read_frames(job.input.curves), inference_only))


def select_layers(curves: pd.DataFrame, inference_only: bool) -> pd.DataFrame:
    """The curves, with `selected` true in one row of each mechanism, and `flag` where that says little."""
    curves = curves.sort_values(["mechanism", "layer"], ignore_index=True)
    curves.insert(2, "iia", curves.pop("iia"))
    curves.insert(3, "selected", False)
    curves.insert(4, "search", "inference" if inference_only else "das")
    curves.insert(5, "flag", "")
    for _, curve in curves.groupby("mechanism"):
        index, flag = before_overtaking(curve) if inference_only else (int(curve.iia.argmax()), "")
        curves.loc[curve.index[index], ["selected", "flag"]] = True, flag
    return curves


def before_overtaking(curve: pd.DataFrame) -> tuple[int, str]:
    """The last layer before the source's pronoun overtakes the base's, as a position in the curve."""
    leads = (curve.p_source > curve.p_base).to_numpy()
    if leads[0]:
        return 0, "leads at once"
    if not leads.any():
        return max(len(curve) - 2, 0), "never overtakes"
    return int(leads.argmax()) - 1, ""


def selected_layers(search: pd.DataFrame) -> dict[str, int]:
    return {row.mechanism: int(row.layer) for row in search[search.selected].itertuples()}


def common_layer(search: pd.DataFrame) -> int:
    """The searched layer with the highest IIA on average over the mechanisms."""
    return int(search.groupby("layer").iia.mean().idxmax())
