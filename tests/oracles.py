"""Slow, obvious ways to compute what the engine computes: one unpadded prompt, a full pass, plain hooks."""

from contextlib import contextmanager

import numpy as np
import torch

from pronounlab.engine.interchange import RecordedPairs
from pronounlab.engine.tokens import encode
from pronounlab.methods import evaluation
from pronounlab.tasks.pronouns.instances import Instances, write

CLOSE = {"atol": 1e-4, "rtol": 0}


def block(network, layer):
    return network.transformer.h[layer] if network.config.model_type == "gpt2" else network.base_model.layers[layer]


def attention_output(network, layer):
    path = {"gpt2": "attn.c_proj", "gpt_neox": "attention.dense"}.get(network.config.model_type, "self_attn.o_proj")
    return block(network, layer).get_submodule(path)


def mlp_output(network, layer):
    name = {"gpt2": "c_proj", "gpt_neox": "dense_4h_to_h"}.get(network.config.model_type, "down_proj")
    return block(network, layer).mlp.get_submodule(name)


@contextmanager
def handles(*registered):
    try:
        yield
    finally:
        for handle in registered:
            handle.remove()


def seen_by(module, network, tokens, side):
    """A module's input or output on a sequence, [tokens, size]."""
    seen = []
    with handles(module.register_forward_hook(lambda _, x, y: seen.append(x[0] if side == "input" else y))):
        network(torch.tensor([tokens]))
    return seen[0][0]


def option_scores(network, query):
    """Options that differ only in their last token share a pass, since that token changes no earlier position."""
    passes = {}
    scores = []
    for option in query.options:
        if option[:-1] not in passes:
            passes[option[:-1]] = network(torch.tensor([query.context + option])).logits[0].log_softmax(-1)
        logp = passes[option[:-1]]
        scores.append(sum(logp[len(query.context) - 1 + i, token] for i, token in enumerate(option)))
    return torch.stack(scores)


def edited_scores(network, base, source, layer, edit):
    vector = seen_by(block(network, layer), network, source.context, "output")[source.site]

    def hook(_, __, output):
        output = output.clone()
        output[0, base.site] = edit(output[0, base.site].clone(), vector)
        return output

    with handles(block(network, layer).register_forward_hook(hook)):
        return option_scores(network, base)


def open_engine(name, model, bases, sources, layer):
    return evaluation.open_engine(name, RecordedPairs(model, bases, sources, [layer]), layer)


def some_queries(model, templates, prompt, site=None, distractors=1, rows=5, seed=0):
    """Rows of different lengths, two of which share their introduction, with an option of several tokens."""
    space = Instances(templates, distractors)
    instances = space.sample(rows - 2, np.random.default_rng(seed)) + space.first(2)
    questions = [prompt.ask(write(templates, instance), index % 6) for index, instance in enumerate(instances)]
    return encode(model, [q._replace(options=(*q.options, "xyrself")) for q in questions], site)


def some_pairs(model, templates, prompt, site="g", rows=5):
    """Bases and sources. No source has its base's introduction, with which a swap would change nothing."""
    bases, others = (some_queries(model, templates, prompt, site, distractors=n, rows=rows, seed=n) for n in (1, 0))
    return bases, [
        next(other for other in others[at:] + others if other.up_to_site != base.up_to_site)
        for at, base in enumerate(bases)
    ]


PRONOUNS = ("he", "she", "they")
FORMS = {
    "NOM": {"he": "he", "she": "she", "they": "they"},
    "ACC": {"he": "him", "she": "her", "they": "them"},
    "POSS": {"he": "his", "she": "her", "they": "their"},
}
