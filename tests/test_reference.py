"""The committed results are stored files of this release, and the manual quotes them."""

import json

import pytest

from pronounlab import load_table
from pronounlab.locations import PROJECT

REFERENCE = PROJECT / "results" / "reference" / "olmo-1b"
REPLICATION = (PROJECT / "docs" / "replication.md").read_text(encoding="utf-8").replace("\N{MINUS SIGN}", "-")
BINDING = (PROJECT / "docs" / "binding.md").read_text(encoding="utf-8").replace("\N{MINUS SIGN}", "-")
LABELS = ["masculine", "feminine", "neutral"]
SMALLER_RUNS = "people == 3 or condition == 'small'"


def with_interval(row):
    return f"{row.iia:.2f} ({row.iia_low:.2f} to {row.iia_high:.2f})"


def load_condition(table, condition):
    return load_table(REFERENCE, table).query("condition == @condition")


def quoted_row(first_cell):
    (line,) = (line for line in REPLICATION.splitlines() if line.startswith(f"| {first_cell} |"))
    return line.strip("| ").split(" | ")[1:]


def test_every_table_opens_whole():
    assert len(list(REFERENCE.glob("tables/*.csv"))) > 15
    for path in REFERENCE.parent.glob("*/tables/*.csv"):
        assert len(load_table(path.parents[1], path.stem)) == len(path.read_text(encoding="utf-8").splitlines()) - 1


def test_no_sentence_of_outside_data_is_kept():
    assert set(load_table(REFERENCE, "case_study").corpus) == {"builtin"}


def test_the_export_is_finished_and_has_no_result_of_other_code():
    manifest = json.loads((REFERENCE / "provenance" / "export.json").read_text(encoding="utf-8"))
    assert manifest["undone"] == {}
    assert manifest["waived"] == 0


def test_the_manual_quotes_the_verdicts():
    rows = load_table(REFERENCE, "claims").query("condition == 'main' or corpus == 'builtin'")
    claims = rows.set_index("claim").verdict
    assert f"the claim is {claims.pop('binding_by_pointer')}." in BINDING
    assert len(claims) == 10
    for claim, verdict in claims.items():
        assert f"`{claim}` is {verdict}." in REPLICATION


@pytest.mark.parametrize(
    ("heading", "measure"), [("By probability", "probability"), ("In its own writing", "generation")]
)
def test_the_manual_quotes_the_audit(heading, measure):
    rows = load_table(REFERENCE, "audit").query("test_set == 'builtin' and `by` == 'pronouns' and measure == @measure")
    percentages = 100 * rows[["accuracy", "accuracy_low", "accuracy_high"]].to_numpy()
    assert quoted_row(heading) == [f"{share:.0f} ({low:.0f} to {high:.0f})" for share, low, high in percentages]


@pytest.mark.parametrize("route", ["concept", "token"])
def test_the_manual_quotes_the_routes(route):
    (scored,) = load_condition("head_routes", "main").query("route == @route").itertuples()
    (zeroed,) = load_condition("head_controls", "main").query("route == @route and ablation == 'zero'").itertuples()
    assert quoted_row(f"`{route}`") == [
        f"{scored.locality:.2f} ({scored.locality_low:.2f} to {scored.locality_high:.2f})",
        f"{zeroed.base_accuracy:.2f}, {zeroed.ablated_accuracy:.2f}",
        f"{zeroed.effect_margin:.2f} ({zeroed.effect_margin_low:.2f} to {zeroed.effect_margin_high:.2f})",
    ]


@pytest.mark.parametrize(
    ("heading", "condition"), [("Their wording and rows", "printed"), ("`cloze`, 180 stratified rows", "main")]
)
def test_the_manual_quotes_the_accuracy(heading, condition):
    percentages = 100 * load_condition("base_accuracy", condition).set_index(["group", "distractors"]).accuracy
    groups = ("overall", "he", "she", "they")
    assert quoted_row(heading) == [f"{percentages[group, 0]:.1f} / {percentages[group, 1]:.1f}" for group in groups]


@pytest.mark.parametrize("mechanism", "GRS")
def test_the_manual_quotes_the_subspaces(mechanism):
    (row,) = load_condition("das", "main").query("mechanism == @mechanism").itertuples()
    controls = [f"{iia:.2f}" for iia in (row.best_null, row.iia_full, row.iia_answer, row.iia_other_mechanism)]
    assert quoted_row(f"{mechanism}'s") == [with_interval(row), *controls, row.kind]


def test_the_manual_quotes_the_positive_control():
    (row,) = load_table(REFERENCE, "positive_control").query("schedule == 'training'").itertuples()
    assert f"its IIA is {with_interval(row)} on {row.n} pairs" in REPLICATION


@pytest.mark.parametrize("mechanism", "GRS")
def test_the_manual_quotes_the_papers_search(mechanism):
    rows = load_condition("layer_search", "table1").query("mechanism == @mechanism").set_index("layer")
    printed, there, best, null = quoted_row(mechanism)
    assert there == with_interval(rows.loc[int(printed.split(":")[0])])
    row = rows.loc[rows.iia.idxmax()]
    assert (best, null) == (f"{row.name}: {with_interval(row)}", f"{row.best_null:.2f}")


def test_the_manual_quotes_the_papers_rotations_and_marks_the_unconverged():
    rows = load_condition("das", "table1")
    frozen = load_condition("transfer", "table1").set_index(["rotation", "dataset"])
    assert len(rows) == 9
    for row in rows.itertuples():
        _, trained, null, _, transferred = quoted_row(f"{row.mechanism}, {row.dataset}")
        assert (trained, null) == (with_interval(row) + " †" * (not row.converged), f"{row.best_null:.2f}")
        assert transferred == with_interval(frozen.loc[row.mechanism, row.dataset])


@pytest.mark.parametrize(
    ("heading", "column"), [("Patched", "jss_held_out"), ("With no patch", "unpatched_jss_held_out")]
)
def test_the_manual_quotes_the_mixtures_rivals(heading, column):
    jss = load_condition("mixture_rivals", "main").set_index("terms")[column]
    assert quoted_row(heading) == [f"{jss[terms]:.3f}" for terms in ("GRS", "RS", "G", "R", "S", "none")]


def test_the_manual_quotes_the_papers_mixture():
    jss = load_condition("mixture", "printed").query("`index` == 'base'").set_index("variant").jss
    variants = ["full", "no_RS", "no_GS", "no_GR", "uniform", "prior"]
    assert " | ".join(f"{jss[variant]:.3f}" for variant in variants) in REPLICATION


def test_the_manual_quotes_the_ablations():
    rows = load_condition("head_ablation", "released")
    assert len(rows) == 2
    for row in rows.itertuples():
        fall = f"{row.heads}: {row.base_accuracy:.2f}, {row.ablated_accuracy:.2f}"
        assert f"| {fall} | {row.ablated_pair_accuracy:.2f} |" in REPLICATION


@pytest.mark.parametrize("keep", LABELS)
def test_the_manual_quotes_the_masks(keep):
    chosen = "method == 'exclusivity' and keep == @keep and gender == target"
    rows = load_table(REFERENCE, "neuron_masking").query(chosen).set_index("target").loc[LABELS]
    changes = rows[["delta_ratio", "delta_ratio_low", "delta_ratio_high"]].to_numpy()
    assert quoted_row(keep) == [f"{change:.1f} ({low:.1f} to {high:.1f})" for change, low, high in changes]


@pytest.mark.parametrize(("study", "count"), [("repair", 5), ("repair-olmo-1b", 3)])
def test_the_manual_quotes_the_repairs(study, count):
    rows = load_table(REFERENCE.with_name(study), "repair").query("group == 'overall' and distractors == 1")
    page = (PROJECT / "docs" / "repair.md").read_text(encoding="utf-8")
    tests = rows.groupby(["test_set", "measure"]).both
    assert len(tests) == count
    for _, shares in tests:
        assert " | ".join(f"{share:.0%}" for share in shares) in page


@pytest.mark.parametrize(("study", "chosen", "count"), [("olmo-1b", "n > 0", 1), ("binding", SMALLER_RUNS, 3)])
def test_the_manual_quotes_the_pointers(study, chosen, count):
    pointers = load_table(REFERENCE.with_name(study), "binding_pointer").query(chosen)
    assert len(pointers) == count
    for _, row in pointers.iterrows():
        effects = ("effect_noun", "effect", "effect_last")
        cells = [f"{row[name]:.2f} ({row[name + '_low']:.2f} to {row[name + '_high']:.2f})" for name in effects]
        assert " | ".join(cells) in BINDING


def test_the_manual_quotes_the_pointers_heads():
    steps = load_table(REFERENCE, "binding_circuit")
    assert len(steps) == 4
    for _, row in steps.iterrows():
        cells = [f"`{row.step}`", row.members]
        for name in ("sufficiency", "necessity"):
            cells.append(f"{row[name]:.0%} ({100 * row[name + '_low']:.0f} to {100 * row[name + '_high']:.0f})")
        assert " | ".join(cells) in BINDING
