"""Read what a model has at some sites, for some prompts, with no patch."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from pronounlab.engine.patterns import read_patterns
from pronounlab.engine.showing import decode_each
from pronounlab.engine.sites import read_head_inputs, read_sites
from pronounlab.engine.tokens import Query
from pronounlab.engine.tree import Tokens
from pronounlab.errors import InputError
from pronounlab.methods.sites import BY_HEAD, EACH, HEAD_INPUTS, LAST, Component, Site
from pronounlab.models.adapter import LoadedModel

#: For each position, the indices of its tokens in each prompt.
Indices = Mapping[str | int, Sequence[Sequence[int]]]


def index_position(prompts: Sequence[Tokens], position: str | int) -> list[Sequence[int]]:
    """Give the indices that `last`, `each` or an index stands for in each prompt."""
    if position == LAST:
        return [[len(prompt) - 1] for prompt in prompts]
    if position == EACH:
        return [range(len(prompt)) for prompt in prompts]
    if isinstance(position, str):
        raise InputError(
            f"A text has no position {position!r}, since only pairs name positions. Use `{LAST}`, `{EACH}` or a "
            "token's index."
        )
    for number, prompt in enumerate(prompts):
        if position >= len(prompt):
            raise InputError(f"Prompt {number} has only the tokens 0 to {len(prompt) - 1}, and no token {position}.")
    return [[position] for _ in prompts]


def read_activations(
    model: LoadedModel, prompts: Mapping[int, Tokens], sites: Sequence[Site], indices: Indices
) -> pd.DataFrame:
    """Give a row for each site, head, prompt and token, in that order. The prompts go by their numbers in `indices`.

    `vector` is the activation at the token, whose text is `token` and whose index is `index`. `tokens` are the texts of
    the prompt's tokens up to that one. For `attention_weights`, vector[i] is the weight on tokens[i].
    """
    # A component is read once at each token, whichever sites ask for it.
    layers: dict[Component, set[int]] = defaultdict(set)
    places: dict[Component, dict[tuple[int, int], int]] = defaultdict(dict)
    for site in sites:
        layers[site.component].add(site.layer)
        for place in _list_places(prompts, indices, site):
            places[site.component].setdefault(place, len(places[site.component]))

    vectors = {}
    for component, component_places in places.items():
        queries = [Query(prompts[prompt], options=(), site=index) for prompt, index in component_places]
        vectors[component] = _read(model, queries, component, sorted(layers[component]))

    texts = {number: tuple(decode_each(model, prompt)) for number, prompt in prompts.items()}
    rows = []
    for site in sites:
        for head in _heads_of_site(model, site):
            for prompt, index in _list_places(prompts, indices, site):
                vector = vectors[site.component][site.layer][places[site.component][prompt, index], head or 0]
                rows.append(
                    {
                        "component": site.component,
                        "layer": site.layer,
                        "head": head,
                        "position": site.patched_at,
                        "prompt": prompt,
                        "index": index,
                        "token": texts[prompt][index],
                        "vector": vector[: index + 1] if site.component == "attention_weights" else vector,
                        "tokens": texts[prompt][: index + 1],
                    }
                )
    return pd.DataFrame(rows).astype({"head": "Int64"})


def _heads_of_site(model: LoadedModel, site: Site) -> list[int | None]:
    """List the site's head, or all of its layer's if it names none. A component without heads has only None."""
    if site.head is None and site.component in BY_HEAD:
        return list(range(model.heads))
    return [site.head]


def _list_places(prompts: Mapping[int, Tokens], indices: Indices, site: Site) -> list[tuple[int, int]]:
    """List the prompt's number and the token's index for each token that the site stands for."""
    return [(prompt, index) for prompt in prompts for index in indices[site.patched_at][prompt]]


def _read(
    model: LoadedModel, queries: Sequence[Query], component: Component, layers: Sequence[int]
) -> dict[int, np.ndarray]:
    """Give, by layer, the component at the queries' sites in float32, as [queries, heads or 1, size]."""
    if component == "attention_weights":
        return read_patterns(model, queries, layers)
    heads = model.heads if component in BY_HEAD else 1
    if component in HEAD_INPUTS:
        # At the index 0, nothing is rotated by its position.
        outputs = read_head_inputs(model, queries, component, layers, np.zeros(len(queries), int))
    else:
        outputs = read_sites(model, queries, component, layers)
    return {layer: output.float().cpu().numpy().reshape(len(queries), heads, -1) for layer, output in outputs.items()}
