"""The figures by name. Each is drawn from one final table."""

from collections.abc import Callable

import pandas as pd
from matplotlib.figure import Figure

from pronounlab.report.plots.behaviour import base_accuracy, bridge, mixture
from pronounlab.report.plots.heads import head_ablation, head_scores
from pronounlab.report.plots.neurons import neuron_masking, neurons_per_layer
from pronounlab.report.plots.subspaces import das_controls, iia_by_layer, overlap, transfer_matrix

FIGURES: dict[str, Callable[[pd.DataFrame], Figure]] = {
    draw.__name__: draw
    for draw in (
        base_accuracy,
        iia_by_layer,
        das_controls,
        transfer_matrix,
        overlap,
        mixture,
        head_scores,
        head_ablation,
        neurons_per_layer,
        neuron_masking,
        bridge,
    )
}
