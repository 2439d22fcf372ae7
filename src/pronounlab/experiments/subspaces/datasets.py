"""A protocol's three datasets in full, from a model's stereotypes."""

from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_frame, write_frame
from pronounlab.settings import Split
from pronounlab.tasks.pronouns.designs import design_pairs
from pronounlab.tasks.pronouns.mechanisms import Protocol
from pronounlab.tasks.pronouns.pairs import to_stored
from pronounlab.tasks.pronouns.prompts import Prompt
from pronounlab.tasks.pronouns.templates import Templates


def run(job: Job, templates: Templates, prompt: Prompt, split: Split, protocol: Protocol, seed: int) -> None:
    preferred = read_frame(job.input.stereotypes).set_index("occupation").pronoun.to_dict()
    stored = to_stored(templates, design_pairs(templates, preferred, protocol, split, seed))
    job.provenance |= {"prompt": prompt.model_dump(), "pronouns": prompt.pronouns.spelt}
    for path in job.output.pairs:
        write_frame(stored[stored.dataset == path.stem], path, job.stamp())
