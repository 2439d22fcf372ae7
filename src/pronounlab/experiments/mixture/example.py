"""The report's example patches the whole vector into one pair, at G's layer."""

from pronounlab.experiments.job import Job
from pronounlab.experiments.mixture.patching import patched_layers
from pronounlab.experiments.mixture.settings import Layers
from pronounlab.experiments.subspaces.example import swap_one
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.pronouns.mechanisms import Protocol, SiteName
from pronounlab.tasks.pronouns.prompts import Prompt
from pronounlab.tasks.pronouns.templates import Templates


def run(
    job: Job,
    model: LoadedModel,
    prompt: Prompt,
    templates: Templates,
    protocol: Protocol,
    site: SiteName,
    layers: Layers,
) -> None:
    layer = patched_layers(job, layers)["G"]
    job.write(table=swap_one(model, prompt, templates, protocol, site, layer, subspace=None))
