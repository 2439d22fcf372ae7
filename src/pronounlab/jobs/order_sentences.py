"""Lists what the writer of a corpus will be asked for."""

from pathlib import Path

from pronounlab.construction.orders import Kind, make_orders
from pronounlab.jobs.runner import Job, run
from pronounlab.language.prompts import read_writer_prompt


def main(job: Job, kind: Kind, source: Path, prompt: Path, sentences_per_term: int, seed: int, orders: Path) -> None:
    asking = read_writer_prompt(prompt, kind == "terms")
    job.write(make_orders(kind, source, asking, sentences_per_term, seed), orders, prompt=asking.model_dump())


if __name__ == "__main__":
    run(main)
