"""Choosing each mechanism's layer from a search's curves (Table 2)."""

import pandas as pd

from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_frame
from pronounlab.methods.recovery import rests_on_margins
from pronounlab.tasks.pronouns.mechanisms import Protocol


def run(job: Job, inference_only: bool, protocol: Protocol) -> None:
    curves = pd.concat(own for own in map(read_frame, job.input.curves) if len(own))
    job.write(table=select_layers(curves, inference_only, protocol))


def select_layers(curves: pd.DataFrame, inference_only: bool, protocol: Protocol = "table1") -> pd.DataFrame:
    """The curves, with `selected` true in one row of each mechanism, and `flag` where that says little."""
    curves = curves.sort_values(["mechanism", "layer"], ignore_index=True)
    curves.insert(2, "iia", curves.pop("iia"))
    curves.insert(3, "selected", False)
    curves.insert(4, "search", "inference" if inference_only else "das")
    curves.insert(5, "flag", "")
    for _, curve in curves.groupby("mechanism"):
        index, flag = before_overtaking(curve) if inference_only else highest(curve, protocol)
        curves.loc[curve.index[index], ["selected", "flag"]] = True, flag
    return curves


def highest(curve: pd.DataFrame, protocol: Protocol) -> tuple[int, str]:
    """A position in the curve. Among layers that are this close, even rounding can change the choice."""
    index = int((gain(curve) if protocol == "interchange" else curve.iia).argmax())
    return index, "not clearly the best" * bool((curve.iia >= curve.iia_low.iloc[index]).sum() > 1)


def gain(curve: pd.DataFrame) -> pd.Series:
    """Over no intervention. In nats if the model rarely gives the label, but then no more than the whole vector's."""
    if "iia_text" in curve and curve.iia_text.notna().all() and rests_on_margins(curve.iloc[0]):
        return curve[["effect_subspace", "effect_full"]].min(axis=1)
    return curve.iia - curve.iia_none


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
    """The searched layer with the highest gain in IIA on average over the mechanisms."""
    return int((search.iia - search.iia_none).groupby(search.layer).mean().idxmax())
