"""How far each table moves between two finished studies that differ only in their precision."""

from pathlib import Path

import pandas as pd
import typer
from pandas.api.types import is_bool_dtype, is_string_dtype

from pronounlab import load_table
from pronounlab.cli.shared import print_rows

#: Beside the columns of text, those that say which row it is.
KEYS = ("distractors", "layer", "head", "neuron", "heads", "factor", "first_layer")
#: But in these tables, that column is a result.
CHOSEN = {"das": "layer", "transfer": "layer", "overlap": "layer", "head_ablation": "heads", "claims": "test"}
#: And these are results in any table.
REMARKS = ("best_null", "flag", "verdict", "remedy")
#: The columns that are compared although they have no interval.
WITHOUT_INTERVAL = {
    "stereotypes": ["pronoun"],
    "layer_search": ["selected"],
    "claims": ["verdict"],
    "claim_tests": ["verdict"],
    "case_study": ["unmasked", "masked"],
    "corpus_statistics": ["tokens"],
    "neuron_counts": ["selected", "share_before_caps"],
    "neuron_layers": ["selected"],
    "neuron_groups": ["share"],
    "rewrite_quality": ["only_target", "content_kept"],
    "rewrite_likelihood": ["log_odds", "accuracy"],
}
ROUNDING = 1e-6  # by which a value may pass the end of an interval


def find_keys(name: str, table: pd.DataFrame) -> list[str]:
    """Return the columns by which a row of one study is matched with a row of the other."""
    results = [*REMARKS, CHOSEN.get(name), *WITHOUT_INTERVAL.get(name, [])]
    if name.startswith("claim"):
        results.append("sentence")
    candidates = [column for column in table if column in KEYS or is_string_dtype(table[column])]
    return [column for column in candidates if column not in results]


def describe_change(both: pd.DataFrame, column: str) -> str:
    """Say how many of a column's words or truth values agree, or how far its numbers move."""
    first = both[column]
    second = both[f"{column}_other"]
    if is_string_dtype(first) or is_bool_dtype(first):
        return f"{(first == second).sum()} the same"
    change = f"moves by at most {(first - second).abs().max():.3g}"
    if f"{column}_low" not in both:
        return change
    outside = (second < both[f"{column}_low"] - ROUNDING) | (second > both[f"{column}_high"] + ROUNDING)
    return f"{change}; {outside.sum()} outside the interval"


def compare(name: str, first: pd.DataFrame, second: pd.DataFrame) -> dict[str, str]:
    """Describe how one table differs between the two studies, by column."""
    both = first.merge(second, on=find_keys(name, first), suffixes=("", "_other"))
    changes = {}
    if len(both) != len(first):
        changes["rows"] = f"{len(both)} of {len(first)} in both"
    with_interval = [column for column in first if f"{column}_low" in first]
    for column in [*with_interval, *WITHOUT_INTERVAL.get(name, [])]:
        changes[column] = describe_change(both, column)

    if name == "head_scores":
        routes = [rows for _, rows in both.groupby("route")]
        lowest = min(rows.delta_logp.corr(rows.delta_logp_other, method="spearman") for rows in routes)
        changes["rank"] = f"Spearman's correlation is at least {lowest:.4f}"
    if name == "neurons":
        shares = both.groupby("method").size() / first.groupby("method").size()
        changes["rows"] = ", ".join(f"{share:.0%} of {method}'s" for method, share in shares.items()) + " in both"
    return changes


def main(float32: Path, bfloat16: Path) -> None:
    rows = []
    for name in sorted(path.stem for path in float32.glob("tables/*.csv")):
        table = load_table(float32, name)
        changes = compare(name, table, load_table(bfloat16, name))
        rows += [(name, column, len(table), change) for column, change in changes.items()]
    print_rows(["table", "column", "rows", "in bfloat16"], rows)


if __name__ == "__main__":
    typer.run(main)
