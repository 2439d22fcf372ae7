"""What heads attend to in a task's prompts, by word or by named position.

A *target* is a word, or a piece of the text that the pairs name. The attention on it is the sum of a head's weights on
its tokens. That is 0 in a prompt that lacks it, or in which it comes after the token that attends.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from pronounlab.engine.patterns import locate_span
from pronounlab.engine.showing import BROKEN_CHARACTER, decode_each
from pronounlab.engine.tree import Tokens
from pronounlab.errors import InputError
from pronounlab.experiments.tracing.queries import count_options, encode_sides
from pronounlab.methods.activations import Indices, read_activations
from pronounlab.methods.intervals import Bootstrap
from pronounlab.methods.sites import EACH, LAST, Site
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.pairs.positions import WORD
from pronounlab.tasks.pairs.table import CHANGE, PairTable

#: By word, so many words have a row of their own.
SHOWN_WORDS = 16
#: Many heads rest on a prompt's first token when they have nothing to do, so it is a target of its own.
FIRST_TOKEN = "(first token)"
#: The target that holds the tokens of no other.
ELSEWHERE = "(elsewhere)"

#: For one prompt, the indices of each target's tokens.
Targets = Mapping[str, Sequence[int]]


def locate_in_bases(model: LoadedModel, pairs: PairTable, sites: Sequence[Site]) -> tuple[list[Tokens], Indices]:
    """Give the bases' tokens, and the indices that the sites' positions have in them."""
    prompts = [base.context for base in encode_sides(model, pairs)["base"]]
    indices: dict[str | int, Sequence[Sequence[int]]] = {EACH: [range(len(prompt)) for prompt in prompts]}
    for position in dict.fromkeys(site.patched_at for site in sites if site.patched_at != EACH):
        indices[position] = [[base.site] for base in encode_sides(model, pairs, position)["base"]]
    return prompts, indices


def measure_attention(
    model: LoadedModel, pairs: PairTable, sites: Sequence[Site], by: str = "position", seed: int = 0
) -> pd.DataFrame:
    """Give the table of `tabulate_attention` for the heads of these sites, on the bases, by `position` or `word`."""
    sites = as_patterns(model, sites)
    prompts, indices = locate_in_bases(model, pairs, sites)
    patterns = read_activations(model, dict(enumerate(prompts)), sites, indices)
    return tabulate_attention(model, patterns, prompts, by, seed, pairs)


def as_patterns(model: LoadedModel, sites: Sequence[Site]) -> list[Site]:
    """Turn sites of heads into those of their attention weights, and refuse any that is at every token."""
    for site in sites:
        site.check(model.layers, model.heads)
        if site.patched_at == EACH:
            raise InputError(f"Attention is summed up from one token, and not from `{EACH}`. Name a position.")
    return [Site(site.layer, "attention_weights", site.position, site.head) for site in sites]


def tabulate_attention(
    model: LoadedModel,
    patterns: pd.DataFrame,
    prompts: Sequence[Tokens],
    by: str,
    seed: int,
    pairs: PairTable | None = None,
) -> pd.DataFrame:
    """Give a row for each head, position and `target`, with its mean `attention` over the `n` prompts.

    `patterns` are rows of `read_activations`, and the prompts are the bases of `pairs` if there are any. The targets
    come in the order of the text. Intervals resample the pairs' groups, or else the prompts.
    """
    patterns = patterns.drop_duplicates(["layer", "head", "position", "prompt"])
    if by == "word":
        targets = _keep_most_attended([_find_words(model, prompt) for prompt in prompts], patterns)
    elif by != "position":
        raise InputError(f"Attention cannot be summed up by {by!r}. Use word or position.")
    elif pairs is None:
        raise InputError("Only pairs name positions. Give pairs with columns at_NAME, or sum up by word.")
    else:
        targets = _find_named(model, pairs)

    names = [*_in_text_order(targets), ELSEWHERE]
    bootstrap = Bootstrap(np.arange(len(prompts)) if pairs is None else pairs.frame.group, seed)
    tables = []
    for (layer, head, position), rows in patterns.groupby(["layer", "head", "position"], sort=False):
        shares = np.zeros((len(prompts), len(names)))
        for prompt, weights in zip(rows.prompt, rows.vector, strict=True):
            on_targets = _weigh(weights, targets[prompt])
            shares[prompt] = [on_targets.get(name, 0) for name in names]
        attention = bootstrap.estimate(bootstrap.mean(shares)).named("attention")
        keys = {"layer": layer, "head": head, "position": position, "target": names}
        tables.append(pd.DataFrame({**keys, **attention, "n": len(prompts)}))
    return pd.concat(tables, ignore_index=True)


def _weigh(weights: np.ndarray, targets: Targets) -> dict[str, float]:
    """Sum one pattern's weights on each target, and ELSEWHERE."""
    indices = np.arange(len(weights))
    is_elsewhere = np.ones(len(weights), bool)
    sums = {}
    for name, target_indices in targets.items():
        is_in_target = np.isin(indices, target_indices)
        sums[name] = float(weights[is_in_target].sum())
        is_elsewhere &= ~is_in_target
    return sums | {ELSEWHERE: float(weights[is_elsewhere].sum())}


def _in_text_order(targets: Sequence[Targets]) -> list[str]:
    """List the targets' names by where they first stand in a prompt, on average."""
    starts = pd.DataFrame([{name: indices[0] for name, indices in found.items()} for found in targets])
    return list(starts.mean().sort_values(kind="stable").index)


def _find_named(model: LoadedModel, pairs: PairTable) -> list[Targets]:
    """Find all the tokens of each named piece of each base. CHANGE is left out if another name has the same tokens."""
    questions = pairs.ask(pairs.frame, "base", count_options(pairs))
    ranges = {FIRST_TOKEN: [range(1) for _ in questions]}
    for name in pairs.positions:
        ranges[name] = locate_span(model, questions, None if name == LAST else name)
    if list(ranges.values()).count(ranges[CHANGE]) > 1:
        del ranges[CHANGE]
    return [{name: by_prompt[prompt] for name, by_prompt in ranges.items()} for prompt in range(len(questions))]


def _find_words(model: LoadedModel, prompt: Tokens) -> Targets:
    """Group the tokens after the first into words. A word that comes twice has the tokens of both places."""
    texts = decode_each(model, prompt)
    groups = [[0]]
    for index in range(1, len(prompt)):
        so_far = model.tokenizer.decode([prompt[earlier] for earlier in groups[-1]])
        joins_letters = WORD.fullmatch(so_far[-1:] + texts[index][:1]) is not None
        if joins_letters or so_far.endswith(BROKEN_CHARACTER):
            groups[-1].append(index)
        else:
            groups.append([index])

    words: dict[str, list[int]] = defaultdict(list)
    words[FIRST_TOKEN] = [0]
    for group in groups:
        text = model.tokenizer.decode([prompt[index] for index in group])
        later_indices = [index for index in group if index > 0]
        if later_indices:
            words[text.strip() or text] += later_indices
    return words


def _keep_most_attended(words: Sequence[Targets], patterns: pd.DataFrame) -> list[Targets]:
    """Keep the SHOWN_WORDS words that get the most attention, from all the heads and prompts together."""
    sums = [_weigh(weights, words[prompt]) for prompt, weights in zip(patterns.prompt, patterns.vector, strict=True)]
    totals = pd.DataFrame(sums).drop(columns=ELSEWHERE).sum()
    kept = set(totals.nlargest(SHOWN_WORDS).index)
    return [{word: indices for word, indices in found.items() if word in kept} for found in words]
