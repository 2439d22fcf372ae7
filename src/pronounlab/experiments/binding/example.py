"""The report's example patches the order source into one base, at the noun and in the pointer's layer."""

from pronounlab.engine.recording import take_source
from pronounlab.experiments import examples
from pronounlab.experiments.binding.patching import ask_at_noun
from pronounlab.experiments.binding.settings import FEWEST_ROWS
from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_arrays
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.pronouns.binding import design
from pronounlab.tasks.pronouns.prompts import Prompt
from pronounlab.tasks.pronouns.templates import Templates


def run(job: Job, model: LoadedModel, prompt: Prompt, templates: Templates) -> None:
    """Write the example for the first row of a fixed design, in which the base asks about its first person."""
    rows = design(templates, people=2, rows=FEWEST_ROWS, seed=0).head(1)
    row = rows.iloc[0]
    (base,) = ask_at_noun(model, prompt, rows, "base")
    (source,) = ask_at_noun(model, prompt, rows, "order_source")
    layer = int(read_arrays(job.input.pointers)["layers"][row.half])

    change = (
        f"At “{row.occupation}” in the last sentence, the base takes the source's vector at its noun in layer {layer}. "
        "The source asks about the person whom it introduces second. "
        f"If the vector says “the second”, “{row.q}” should rise, although the source never uses it."
    )
    before = examples.answer(model, base, prompt.pronouns)
    after = examples.swapped(model, base, source, layer, take_source, prompt.pronouns)
    job.write(table=examples.example(row.base, change, before, after, source=row.order_source))
