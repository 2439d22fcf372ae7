"""Name one model's heads of each route, and say whether the routes differ and what zeroing them does."""

from collections.abc import Iterator, Mapping
from itertools import combinations

import pandas as pd

from pronounlab.experiments.heads.overlap import (
    Head,
    choose_distractors,
    distinct_heads,
    has_heads,
    measure_overlap,
    spell_heads,
    top_of_route,
)
from pronounlab.experiments.words import count_distractors, first_run, in_series
from pronounlab.methods.recovery import HALF
from pronounlab.methods.verdicts import Evidence

#: So many of a route's best heads are named.
NAMED_HEADS = 3


def list_findings(tables: Evidence) -> Iterator[str]:
    if "head_scores" not in tables or "head_routes" not in tables:
        return
    scores, remark = first_run(tables["head_scores"])
    condition = scores.condition.iloc[0]
    distractors = choose_distractors(scores)
    if distractors != 1:
        remark = f", with {count_distractors(distractors)}{remark}"

    def of_this_run(name: str) -> pd.DataFrame:
        table = tables[name]
        return table[(table.condition == condition) & (table.distractors == distractors)]

    routes = of_this_run("head_routes").set_index("route")
    tops = {str(route): top_of_route(rows) for route, rows in of_this_run("head_scores").groupby("route", sort=False)}
    with_signal = {route: top for route, top in tops.items() if has_heads(routes.loc[route], top)}

    named = [_name_route(route, with_signal.get(route)) for route in tops]
    yield f"**The heads{remark},** as layer.head. {' '.join(named)}"
    if len(with_signal) > 1:
        yield _compare_routes(with_signal, heads_per_layer=scores["head"].max() + 1)
    if "head_controls" in tables and "change_accuracy_low" in tables["head_controls"]:
        controls = of_this_run("head_controls")
        zeroed = controls[(controls.ablation == "zero") & controls.route.isin(with_signal)]
        for _, row in zeroed.iterrows():
            if row.ablated_accuracy > row.base_accuracy:
                yield _describe_rise(row)
            elif row.change_accuracy_high < 0:
                yield _describe_fall(row)


def _name_route(route: str, top: pd.DataFrame | None) -> str:
    if top is None:
        return f"On the {route} route, no head is shown to raise the pronoun from one occupation to another."
    return f"The {route} route is led by {in_series(spell_heads(distinct_heads(top)[:NAMED_HEADS]))}."


def _compare_routes(tops: Mapping[str, pd.DataFrame], heads_per_layer: int) -> str:
    """Call two routes the same heads if they share more than chance would, and those hold most of both effects."""
    sentences = []
    are_same = []
    for first, second in combinations(tops, 2):
        overlap = measure_overlap(distinct_heads(tops[first]), distinct_heads(tops[second]), heads_per_layer)
        held = [_share_held(tops[route], overlap.shared) for route in (first, second)]
        are_same.append(overlap.is_beyond_chance and min(held) > HALF)
        sentence = (
            f"The {first} and {second} routes share {len(overlap.shared)} of their top "
            f"{min(len(tops[first]), len(tops[second]))} heads (chance in those layers: {overlap.chance:.1f})"
        )
        if overlap.shared:
            sentence += f", with {held[0]:.0%} and {held[1]:.0%} of the top heads' effects"
        sentences.append(sentence + (": largely the same heads." if are_same[-1] else "."))

    opening = "**The routes are not separate.**" if any(are_same) else "**Do the routes share heads?**"
    leaders = [distinct_heads(top)[:NAMED_HEADS] for top in tops.values()]
    in_all = spell_heads(head for head in leaders[0] if all(head in others for others in leaders))
    if in_all:
        verb = "is" if len(in_all) == 1 else "are"
        sentences.insert(0, f"{in_series(in_all)} {verb} among the best {NAMED_HEADS} of each.")
    return " ".join([opening, *sentences])


def _share_held(top: pd.DataFrame, heads: list[Head]) -> float:
    """Return the share of the top heads' summed effects that these of them have."""
    is_among = [head in heads for head in distinct_heads(top)]
    return float(top.delta_logp[is_among].sum() / top.delta_logp.sum())


def _describe_rise(row: pd.Series) -> str:
    """Say that zeroing a route's top heads raises accuracy, how sure that is, and whether its name foretells it."""
    if row.change_accuracy_low <= 0:
        return f"{_describe_change(row, 'is not shown to change')} On {row.n} rows, that rise may be chance."
    sentence = _describe_change(row, "raises")
    if row.route == "token":
        return f"{sentence} A rise is expected of heads that copy the distractor's pronoun."
    return f"{sentence} Heads that only carried the right pronoun would lower it."


def _describe_fall(row: pd.Series) -> str:
    """Say that zeroing a route's top heads lowers accuracy, and whether that goes against the route's name."""
    sentence = _describe_change(row, "lowers")
    if row.route == "token":
        return f"{sentence} Heads that only copied the distractor's pronoun would raise it."
    return sentence


def _describe_change(row: pd.Series, verb: str) -> str:
    return (
        f"**Zeroing the top {row.heads} {row.route} heads {verb} accuracy,** from {row.base_accuracy:.0%} to "
        f"{row.ablated_accuracy:.0%} ({100 * row.change_accuracy_low:+.0f} to {100 * row.change_accuracy_high:+.0f} "
        f"points), against {row.matched_accuracy:.0%} for other heads of their layers."
    )
