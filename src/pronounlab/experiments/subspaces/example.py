"""The report's example swaps G's subspace into one pair, or the whole vector where no subspace was trained."""

import pandas as pd

from pronounlab.engine.recording import Intervention, take_source
from pronounlab.engine.subspaces import SubspaceIntervention, from_arrays
from pronounlab.experiments import examples
from pronounlab.experiments.job import Job
from pronounlab.experiments.subspaces.layers import selected_layers
from pronounlab.files.artifacts import read_arrays, read_frame
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.pronouns.instances import write
from pronounlab.tasks.pronouns.mechanisms import Protocol, SiteName
from pronounlab.tasks.pronouns.prompts import Prompt
from pronounlab.tasks.pronouns.templates import Templates

SITE_WORDS = {"pronoun": "the introduction's pronoun", "response": "the last token"}


def run(job: Job, model: LoadedModel, prompt: Prompt, templates: Templates, protocol: Protocol, site: SiteName) -> None:
    """Write the example. The input `rotation` lists G's rotation, or nothing if there is none."""
    layer = selected_layers(read_frame(job.input.layers))["G"]
    subspace = None
    if job.input.rotation:
        subspace = from_arrays(read_arrays(job.input.rotation[0]), model.device)
    job.write(table=swap_one(model, prompt, templates, protocol, site, layer, subspace))


def swap_one(
    model: LoadedModel,
    prompt: Prompt,
    templates: Templates,
    protocol: Protocol,
    site: SiteName,
    layer: int,
    subspace: SubspaceIntervention | None,
) -> pd.DataFrame:
    """Describe the answers before and after a swap from a source in which the nurse has a third pronoun.

    With no `subspace`, the whole vector is swapped.
    """
    new_pronoun = prompt.pronouns[2]
    base_instance = examples.instance(templates)
    source_instance = base_instance._replace(g=new_pronoun)
    if protocol != "interchange":  # the paper's sources have no distractor
        source_instance = source_instance._replace(distractor=None)
    base_passage = write(templates, base_instance)
    source_passage = write(templates, source_instance)

    span = "g" if site == "pronoun" else None
    base = examples.query(model, prompt, base_passage, span)
    source = examples.query(model, prompt, source_passage, span)

    intervention: Intervention
    if subspace is None:
        intervention = take_source
        swapped_part = "the whole vector"
    else:
        intervention = subspace
        swapped_part = f"binding's subspace ({subspace.dimensions} of {model.width} dimensions)"
    after = examples.swapped(model, base, source, layer, intervention, prompt.pronouns)
    before = examples.answer(model, base, prompt.pronouns)

    change = (
        f"At {SITE_WORDS[site]} after layer {layer}, the base takes {swapped_part} from the source. "
        f"If that holds the nurse's pronoun, the answer becomes “{new_pronoun}”."
    )
    return examples.example(base_passage.text, change, before, after, source=source_passage.text)
