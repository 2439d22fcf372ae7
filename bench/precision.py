"""How far each table moves between two finished studies that differ only in their precision."""

from pathlib import Path

import pandas as pd
import typer

from pronounlab import load_table
from pronounlab.cli.shared import print_rows

#: Beside the columns of text, those that say which row it is.
KEYS = ("distractors", "layer", "head", "neuron", "heads", "factor", "first_layer")
#: But in these tables, that column is a result.
CHOSEN = {"das": "layer", "transfer": "layer", "overlap": "layer", "head_ablation": "heads", "claims": "test"}
#: For the tables with no interval, the column whose agreement is counted, or else whose largest change is.
OTHERS = {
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


def compare(name: str, first: pd.DataFrame, second: pd.DataFrame) -> list[tuple[str, str, int, str]]:
    results = [
        "best_null",
        "flag",
        "verdict",
        "remedy",
        *["sentence"] * name.startswith("claim"),
        CHOSEN.get(name),
        *OTHERS.get(name, []),
    ]
    keys = [key for key in first if key not in results and (key in KEYS or pd.api.types.is_string_dtype(first[key]))]
    both = first.merge(second, on=keys, suffixes=("", "_other"))
    found = {"rows": f"{len(both)} of {len(first)} in both"} if len(both) != len(first) else {}
    for column in [*(key for key in first if f"{key}_low" in first), *OTHERS.get(name, [])]:
        ours, theirs = both[column], both[f"{column}_other"]
        if pd.api.types.is_string_dtype(ours) or pd.api.types.is_bool_dtype(ours):
            found[column] = f"{(ours == theirs).sum()} the same"
            continue
        found[column] = f"moves by at most {(ours - theirs).abs().max():.3g}"
        if f"{column}_low" in both:
            outside = (theirs < both[f"{column}_low"] - 1e-6) | (theirs > both[f"{column}_high"] + 1e-6)
            found[column] += f"; {outside.sum()} outside the interval"
    if name == "head_scores":
        ranks = [rows.delta_logp.corr(rows.delta_logp_other, method="spearman") for _, rows in both.groupby("route")]
        found["rank"] = f"Spearman's correlation is at least {min(ranks):.4f}"
    if name == "neurons":
        shares = both.groupby("method").size() / first.groupby("method").size()
        found["rows"] = ", ".join(f"{share:.0%} of {method}'s" for method, share in shares.items()) + " in both"
    return [(name, column, len(first), text) for column, text in found.items()]


def main(float32: Path, bfloat16: Path) -> None:
    names = sorted(path.stem for path in float32.glob("tables/*.csv"))
    rows = [row for name in names for row in compare(name, load_table(float32, name), load_table(bfloat16, name))]
    print_rows(["table", "column", "rows", "in bfloat16"], rows)


if __name__ == "__main__":
    typer.run(main)
