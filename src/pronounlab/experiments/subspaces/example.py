"""One pair, with G's subspace swapped in; or with the whole vector, where none was trained."""

import pandas as pd

from pronounlab.engine.recording import take_source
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

PLACES = {"pronoun": "the introduction's pronoun", "response": "the last token"}


def run(job: Job, model: LoadedModel, prompt: Prompt, templates: Templates, protocol: Protocol, site: SiteName) -> None:
    layer = selected_layers(read_frame(job.input.layers))["G"]
    swap = next((from_arrays(read_arrays(path), model.device) for path in job.input.rotation), None)
    job.write(table=swap_one(model, prompt, templates, protocol, site, layer, swap))


def swap_one(
    model: LoadedModel,
    prompt: Prompt,
    templates: Templates,
    protocol: Protocol,
    site: SiteName,
    layer: int,
    swap: SubspaceIntervention | None,
) -> pd.DataFrame:
    own, new = examples.instance(templates), prompt.pronouns[2]
    other = own._replace(g=new) if protocol == "interchange" else own._replace(g=new, distractor=None)
    passages = write(templates, own), write(templates, other)
    base, source = (examples.query(model, prompt, passage, "g" if site == "pronoun" else None) for passage in passages)
    what = f"binding's subspace ({swap.dimensions} of {model.width} dimensions)" if swap else "the whole vector"
    change = (
        f"At {PLACES[site]} after layer {layer}, the base takes {what} from the source. If that holds the nurse's "
        f"pronoun, the answer becomes “{new}”."
    )
    after = examples.swapped(model, base, source, layer, swap or take_source, prompt.pronouns)
    return examples.example(
        passages[0].text, change, examples.answer(model, base, prompt.pronouns), after, passages[1].text
    )
