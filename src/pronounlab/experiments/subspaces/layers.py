"""This job chooses each mechanism's layer from the search (Table 2).

A curve is one mechanism's rows of the search, one for each layer.
"""

from typing import NamedTuple

import pandas as pd

from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_frame
from pronounlab.methods.recovery import rests_on_margins
from pronounlab.tasks.pronouns.mechanisms import Protocol


class LayerChoice(NamedTuple):
    position: int  # in the curve, which may skip layers
    flag: str = ""  # why the choice says little


def run(job: Job, inference_only: bool, protocol: Protocol) -> None:
    """Join the search's results, and mark the chosen layers. A mechanism that is not testable has no rows."""
    parts = [read_frame(path) for path in job.input.curves]
    curves = pd.concat(part for part in parts if len(part))
    job.write(table=select_layers(curves, inference_only, protocol))


def select_layers(curves: pd.DataFrame, inference_only: bool, protocol: Protocol = "table1") -> pd.DataFrame:
    """Return the curves with `selected` true in one row of each mechanism, and a `flag` where that says little."""
    curves = curves.sort_values(["mechanism", "layer"], ignore_index=True)
    # These columns stand right after the mechanism and the layer.
    curves.insert(2, "iia", curves.pop("iia"))
    curves.insert(3, "selected", False)
    curves.insert(4, "search", "inference" if inference_only else "das")
    curves.insert(5, "flag", "")

    for _, curve in curves.groupby("mechanism"):
        choice = choose_before_overtaking(curve) if inference_only else choose_highest(curve, protocol)
        row = curve.index[choice.position]
        curves.loc[row, "selected"] = True
        curves.loc[row, "flag"] = choice.flag
    return curves


def choose_highest(curve: pd.DataFrame, protocol: Protocol) -> LayerChoice:
    """Choose the layer with the highest IIA, or under `interchange` the highest gain. Of equals, the lowest wins."""
    merit = gain_over_no_intervention(curve) if protocol == "interchange" else curve.iia
    position = int(merit.argmax())
    # Among layers whose IIA reaches the winner's interval, even rounding can change the choice.
    is_contender = curve.iia >= curve.iia_low.iloc[position]
    if is_contender.sum() > 1:
        return LayerChoice(position, flag="not clearly the best")
    return LayerChoice(position)


def gain_over_no_intervention(curve: pd.DataFrame) -> pd.Series:
    """Return each layer's gain in IIA.

    If the model rarely gives the label, the gain is instead the subspace's effect in nats, up to the whole vector's.
    """
    text_was_scored = "iia_text" in curve and curve.iia_text.notna().all()
    if text_was_scored and rests_on_margins(curve.iloc[0]):
        return curve[["effect_subspace", "effect_full"]].min(axis=1)
    return curve.iia - curve.iia_none


def choose_before_overtaking(curve: pd.DataFrame) -> LayerChoice:
    """Choose the last layer before a patch makes the source's pronoun likelier than the base's (section 5)."""
    source_leads = (curve.p_source > curve.p_base).to_numpy()
    if source_leads[0]:
        return LayerChoice(0, flag="leads at once")
    if not source_leads.any():
        last_but_one = max(len(curve) - 2, 0)
        return LayerChoice(last_but_one, flag="never overtakes")
    first_lead = int(source_leads.argmax())
    return LayerChoice(first_lead - 1)


def selected_layers(search: pd.DataFrame) -> dict[str, int]:
    """Read each mechanism's layer from a table of `select_layers`."""
    return {row.mechanism: int(row.layer) for row in search[search.selected].itertuples()}


def common_layer(search: pd.DataFrame) -> int:
    """Return the searched layer whose gain in IIA is highest on average over the mechanisms."""
    gains = search.iia - search.iia_none
    mean_gains = gains.groupby(search.layer).mean()
    return int(mean_gains.idxmax())
