"""Measures both sides of the workload `study`, once each."""

from pathlib import Path
from tempfile import TemporaryDirectory

from bench.batches import load_plain
from bench.side import SideResult, host_peak_mb, matrix_rate
from bench.sides import ours
from bench.sides.study_in_pyvene import time_parts
from bench.study import FinishedStudy, run_command, scaled_config, study_operations
from bench.workloads import Inputs
from pronounlab.progress import note


def measure_study(model: str, inputs: Inputs) -> tuple[int, SideResult, SideResult]:
    """Return the rows of a full training, our side's result and pyvene's."""
    config = scaled_config(model, inputs.scale)
    with TemporaryDirectory() as scratch:
        rate_before = matrix_rate()
        command = run_command(config, Path(scratch))
        rates = [rate_before, matrix_rate()]
        note(f"study, snakemake: {command.seconds:.1f} s")

        study = FinishedStudy(config, Path(scratch))
        parts = time_parts(load_plain(inputs), study)
    their_peak_mb = host_peak_mb()
    their_seconds = sum(part.extrapolated_seconds for part in parts)
    share_timed = sum(part.seconds for part in parts) / their_seconds
    note(f"study, pyvene: {their_seconds:.1f} s, of which {share_timed:.1%} was timed")

    our_answers = [answer for part in parts for answer in part.ours]
    their_answers = [answer for part in parts for answer in part.theirs]
    operations = study_operations(ours.load(inputs), study)
    return (
        config["fidelity"]["training"]["rows"],
        SideResult(
            [command.seconds], command.peak_mb, share=1, operations=operations, rates=rates, answers=our_answers
        ),
        SideResult([their_seconds], their_peak_mb, share_timed, operations=None, rates=[], answers=their_answers),
    )
