"""Selects each label's neurons by one method."""

from pathlib import Path

from pronounlab.artifacts import read_arrays
from pronounlab.jobs.runner import Job, run
from pronounlab.neurons.selection import count_by_gender, count_by_layer, list_neurons, select
from pronounlab.settings.selection import Exclusivity, Method


def main(
    job: Job,
    statistics: Path,
    method: Method,
    exclusivity: Exclusivity,
    seed: int,
    neurons: Path,
    layers: Path,
    counts: Path,
) -> None:
    selection = select(read_arrays(statistics), method, exclusivity, seed)
    job.write(list_neurons(selection), neurons)
    job.write(count_by_layer(selection), layers)
    job.write(count_by_gender(selection), counts)


if __name__ == "__main__":
    run(main)
