"""A figure of what heads attend to."""

from collections.abc import Iterable, Sequence
from typing import Literal

import matplotlib
from matplotlib.figure import Figure

from pronounlab.api.checks import check_whole
from pronounlab.api.model import Model, check_model, list_sites_to_read
from pronounlab.api.pairs import Pairs
from pronounlab.errors import InputError
from pronounlab.experiments.style import DPI, STYLE
from pronounlab.experiments.tracing.attention import as_patterns, tabulate_attention
from pronounlab.experiments.tracing.attention_figure import draw_attention
from pronounlab.methods.sites import BY_HEAD, Site


def plot_attention(
    model: Model,
    prompts: str | Sequence[str] | Pairs,
    sites: Site | Iterable[Site],
    *,
    by: Literal["word", "position"] | None = None,
    chat: bool = False,
    bos: bool | None = None,
    seed: int = 0,
) -> Figure:
    """Draw what each head attends to from its site's position, as a mean over the prompts with a 95% interval.

    The bars are the named positions of pairs, whose bases are read, or the words of texts. `by="word"` gives words for
    pairs too. `chat` and `bos` are those of `Model.activations`.
    """
    check_model(model)
    check_whole(seed, "seed")
    sites = list_sites_to_read(model, sites)
    for site in sites:
        if site.component not in BY_HEAD:
            raise InputError(f"The component {site.component} has no heads. Give one as Site(9, 'head', head=9).")
    pairs = prompts if isinstance(prompts, Pairs) else None
    if by is None:
        by = "word" if pairs is None else "position"

    with model._unedited() as engine:
        tokens, patterns = model._read(prompts, as_patterns(engine, sites), chat, bos)
        table = tabulate_attention(engine, patterns, tokens, by, seed, pairs)
    with matplotlib.rc_context(STYLE | {"figure.dpi": DPI}):
        return draw_attention(table)
