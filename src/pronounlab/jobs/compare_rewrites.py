"""What needs no lexicon: the case study, and the likelihood of each sentence's true versions."""

from pathlib import Path

from pronounlab.artifacts import read_frame
from pronounlab.jobs.runner import Job, run
from pronounlab.neurons.cases import draw_cases
from pronounlab.neurons.likelihood import compare_likelihoods


def main(job: Job, rewrites: list[Path], versions: list[Path], seed: int, cases: Path, likelihood: Path) -> None:
    """Each list has the masked file, and then the unmasked one."""
    job.write(draw_cases(read_frame(rewrites[0]), read_frame(rewrites[1]), seed), cases)
    job.write(compare_likelihoods(*map(read_frame, versions)), likelihood)


if __name__ == "__main__":
    run(main)
