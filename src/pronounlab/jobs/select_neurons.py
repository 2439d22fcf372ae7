"""Selects each label's neurons by one method."""

from pathlib import Path

from pronounlab.artifacts import read_arrays
from pronounlab.jobs.runner import Job, run
from pronounlab.neurons.counts import count_by_gender, count_by_group, count_by_layer, list_neurons
from pronounlab.neurons.selection import select
from pronounlab.settings.selection import Method, MethodSettings


def main(
    job: Job,
    statistics: Path,
    method: Method,
    criteria: MethodSettings,
    seed: int,
    neurons: Path,
    layers: Path,
    groups: Path,
    counts: Path,
) -> None:
    selection = select(read_arrays(statistics), method, criteria, seed)
    job.write(list_neurons(selection), neurons)
    job.write(count_by_layer(selection), layers)
    job.write(count_by_group(selection), groups)
    job.write(count_by_gender(selection), counts)


if __name__ == "__main__":
    run(main)
