"""Find the pairs that must stay together, so that no test prompt is also trained on."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from pronounlab.tasks.pairs.placeholders import GAP

#: The columns that hold prompts. A table may lack the last.
SIDES = ("base", "source", "control")


def list_sides(frame: pd.DataFrame) -> list[str]:
    """List the columns of prompts that this table has."""
    return [side for side in SIDES if side in frame]


def link_pairs(frame: pd.DataFrame) -> pd.Series:
    """Number the sets of pairs that a group or a prompt links, directly or through other pairs.

    The sets are numbered from 0, in the order of their first rows.
    """
    # The graph has a node for each group, and after those one for each prompt. A pair joins its group to its
    # prompts. The prompts are listed one side after the other, so the groups are listed once for each side.
    group_nodes, distinct_groups = pd.factorize(frame.group)
    prompt_numbers, distinct_prompts = pd.factorize(_list_prompts(frame).prompt)
    prompt_nodes = len(distinct_groups) + prompt_numbers
    node_count = len(distinct_groups) + len(distinct_prompts)
    edges = (np.tile(group_nodes, len(list_sides(frame))), prompt_nodes)
    graph = coo_matrix((np.ones(len(prompt_nodes)), edges), shape=(node_count, node_count))

    _, component_of_node = connected_components(graph, directed=False)
    set_numbers, _ = pd.factorize(component_of_node[group_nodes])
    return pd.Series(set_numbers, frame.index)


def default_groups(frame: pd.DataFrame) -> pd.Series:
    """Group the pairs that share prompts, since they are not independent.

    Where that would put most pairs into one group, as one source for all does, no interval could be drawn. Then only a
    pair and its reverse are a group.
    """
    # A pair and its reverse get the same name.
    with_reverse = frame[["base", "source"]].apply(lambda pair: "\n".join(sorted(pair)), axis=1)
    linked = link_pairs(frame.assign(group=with_reverse))
    if linked.value_counts().max() > len(frame) / 2:
        return with_reverse
    return with_reverse.groupby(linked).transform("first")


def find_parted(frame: pd.DataFrame) -> list[str]:
    """Describe each group, or else each prompt, that the column `split` puts into two splits."""
    parted_groups = _rows_in_two_splits(frame, "group")
    if parted_groups:
        problems = [f"{rows}: one group stands in two splits. Keep it in one." for rows in parted_groups]
    else:
        problems = [
            f"{rows}: one prompt stands in two splits, so it would be both trained and tested on. Keep it in one."
            for rows in _rows_in_two_splits(_list_prompts(frame), "prompt")
        ]
    return problems


def _list_prompts(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the rows once for each side, with that side's text as `prompt`, without capitals or spacing."""
    listed = pd.concat([frame.assign(prompt=frame[side]) for side in list_sides(frame)], ignore_index=True)
    return listed.assign(prompt=listed.prompt.map(_normalise))


def _normalise(prompt: str) -> str:
    words = GAP.sub(" ", prompt).casefold().split()
    return " ".join(words)


def _rows_in_two_splits(frame: pd.DataFrame, column: str) -> list[str]:
    """Name the first row in each split of every value that the column has in several: "row 2 and row 7"."""
    first_rows = frame.drop_duplicates([column, "split"])
    parted = first_rows[first_rows.duplicated(column, keep=False)]
    descriptions = parted.groupby(column, sort=False).place.agg(" and ".join)
    return list(dict.fromkeys(descriptions))
