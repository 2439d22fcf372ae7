"""The report's worked example: one sentence, rewritten as feminine without the mask and with it."""

from pronounlab.experiments.examples import example
from pronounlab.experiments.job import Job
from pronounlab.experiments.neurons.example import BASE
from pronounlab.experiments.neurons.masking import keep_only
from pronounlab.experiments.rewriting.generation import rewrite
from pronounlab.experiments.rewriting.settings import Rewriting
from pronounlab.files.artifacts import read_frame
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.gender.prompts import RewritePrompt

TARGET = "feminine"


def run(job: Job, model: LoadedModel, prompt: RewritePrompt, rewriting: Rewriting) -> None:
    neurons = read_frame(job.input.neurons)
    (unmasked,) = rewrite(model, prompt, [BASE], TARGET, rewriting)
    with keep_only(model, neurons, TARGET, rewriting.kept_gain):
        (masked,) = rewrite(model, prompt, [BASE], TARGET, rewriting)
    change = "The model is asked for a feminine version, and the masculine and neutral neurons are set to zero."
    if rewriting.kept_gain != 1:
        change += f" The feminine neurons are multiplied by {rewriting.kept_gain:g}."
    job.write(table=example(BASE, change, unmasked.text, masked.text))
