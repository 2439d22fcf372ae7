"""This job builds a protocol's three datasets of pairs in full (Table 1). They depend on a model's stereotypes."""

from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_frame, write_frame
from pronounlab.settings import Split
from pronounlab.tasks.pronouns.designs import design_pairs
from pronounlab.tasks.pronouns.mechanisms import Protocol
from pronounlab.tasks.pronouns.pairs import to_stored
from pronounlab.tasks.pronouns.prompts import Prompt
from pronounlab.tasks.pronouns.templates import Templates


def run(job: Job, templates: Templates, prompt: Prompt, split: Split, protocol: Protocol, seed: int) -> None:
    """Write each dataset to the output that is named after it."""
    stereotypes = read_frame(job.input.stereotypes)
    pronoun_by_occupation = stereotypes.set_index("occupation").pronoun.to_dict()
    pairs = design_pairs(templates, pronoun_by_occupation, protocol, split, seed)
    stored_pairs = to_stored(templates, pairs)

    job.provenance |= {"prompt": prompt.model_dump(), "pronouns": prompt.pronouns.spelt}
    for path in job.output.pairs:
        dataset = stored_pairs[stored_pairs.dataset == path.stem]
        write_frame(dataset, path, job.stamp())
