"""The report's example patches a route's best head in one pair, from the clean run into the corrupt one."""

import numpy as np

from pronounlab.engine.replacing import replace_sites
from pronounlab.engine.sites import read_sites
from pronounlab.engine.widening import in_float32
from pronounlab.experiments import examples
from pronounlab.experiments.heads.routes import NO_HEADS, find_route, number_heads, rank_heads
from pronounlab.experiments.heads.sample import write_orders
from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_frame, read_metadata
from pronounlab.methods.ablation import mark_heads
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.pronouns.instances import with_distractors
from pronounlab.tasks.pronouns.prompts import Prompt
from pronounlab.tasks.pronouns.templates import Templates


def run(job: Job, model: LoadedModel, prompt: Prompt, templates: Templates, swap_columns: bool, seed: int) -> None:
    """Write the example for the route and the number of distractors that the input `scores` is of."""
    model = in_float32(model)
    scores = read_frame(job.input.scores)
    route_name = read_metadata(job.input.scores)["route"]
    distractors = int(scores.distractors.iloc[0])
    route = find_route(route_name, swap_columns, distractors)

    rng = np.random.default_rng(seed)
    instance = with_distractors(templates, examples.instance(templates), distractors, rng)
    passages = write_orders(templates, instance)
    base = examples.query(model, prompt, passages[route.corrupt])
    source = examples.query(model, prompt, passages[route.clean])

    best = rank_heads(scores, "logp", top=1)
    variants = mark_heads(model, [NO_HEADS, number_heads(model, best)])
    logp = replace_sites(model, [base], variants, read_sites(model, [source]))  # [variants, 1, pronouns]
    unpatched, patched = logp[:, 0]

    layer, head = best.iloc[0]
    change = (
        f"At the last token, the base takes the output of head {head} of layer {layer}, "
        f"the {route_name} route's best, from the source. "
        f"That should raise “{getattr(instance, route.scored)}”."
    )
    table = examples.example(
        base=passages[route.corrupt].text,
        source=passages[route.clean].text,
        change=change,
        before=examples.spell(unpatched, prompt.pronouns),
        after=examples.spell(patched, prompt.pronouns),
    )
    job.write(table=table)
