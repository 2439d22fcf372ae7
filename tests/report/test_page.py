import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from PIL import Image

from pronounlab.experiments.style import DPI
from pronounlab.models.catalogue import CATALOGUE
from pronounlab.report.latex import to_latex
from pronounlab.report.page import render
from pronounlab.report.publishing import save_figure
from pronounlab.report.summary import list_verdicts
from pronounlab.report.tables import lay_out
from pronounlab.study.registry import CLAIM_WORDS, EXPERIMENTS
from pronounlab.tasks import sources

OLMO = "allenai/OLMo-2-0425-1B-Instruct"
PRINTED = pd.read_csv(sources.PRINTED)
SECTIONS = {section.table: section for declared in EXPERIMENTS.values() for section in declared.tables}
ACCURACY = pd.DataFrame(
    [
        (model, condition, count, "overall", 0.5 - count / 4, 0.1, 0.9)
        for model in (OLMO, "mine")
        for condition in ("main", "other")
        for count in (0, 1)
    ],
    columns=["model", "condition", "distractors", "group", "accuracy", "accuracy_low", "accuracy_high"],
)


def test_a_printed_value_stands_beside_its_own_model_row_and_protocol():
    table = lay_out(SECTIONS["base_accuracy"], ACCURACY, PRINTED, ["main"])
    assert table.columns == [(OLMO, "accuracy"), ("mine", "accuracy")]
    assert [[cell["printed"] for cell in row.cells] for row in table.rows] == [
        ["0.554", ""],
        ["0.428", ""],
        ["", ""],
        ["", ""],
    ]
    assert [row.keys for row in table.rows[:2]] == [["main", "0", "overall"], ["", "1", "overall"]]
    assert [table.rows[1].cells[0][key] for key in ("text", "interval")] == ["0.250", "0.100 to 0.900"]


def test_every_printed_value_has_a_model_and_a_place_in_the_page():
    assert set(PRINTED.model) <= set(CATALOGUE)
    for (table, column), _ in PRINTED.groupby(["table", "column"]):
        assert column in [measure.partition(":")[0] for measure in SECTIONS[table].measures.values()]


def test_latex_has_words_intervals_and_counts():
    columns = ["dataset", "iia", "iia_low", "iia_high", "n"]
    table = pd.DataFrame([("RS", 0.5, 0.1, 0.9, 60), ("GS", 0.25, -float("inf"), float("inf"), 20)], columns=columns)
    table = table.assign(model="my_lab/mine_1", condition="main", mechanism="G", layer=3, best_null=0.2)
    lines = to_latex(EXPERIMENTS["subspaces"].layouts["das"], table).splitlines()
    assert [[cell.strip(" \\") for cell in line.split("&")] for line in lines if "&" in line] == [
        ["mechanism", "layer", "binding pairs", "recency pairs", "n"],
        [r"rlap{\emph{mine\_1}}", "", "", "", ""],
        ["binding", "3", "0.50 (0.20)", "0.25 (0.20)", "20--60"],
        ["", "", r"{\scriptsize {[}0.10, 0.90]}", "", ""],
    ]


def test_a_condition_that_cannot_test_a_claim_does_not_hide_one_that_can():
    rows = [("a", "main", "not testable"), ("a", "other", "supported"), ("b", "main", "not testable")]
    (judged,) = list_verdicts(
        pd.DataFrame(rows, columns=["model", "condition", "verdict"]).assign(claim="g_adds_little")
    )
    assert judged.counts == {"supported": 1, "not testable": 1}
    assert [row["run"] for row in judged.rows] == ["a, other", "b, main"]


def test_decided_claims_come_first_and_a_false_premise_is_not_hidden():
    rows = [
        ("mechanisms_recoverable", "main", "not testable", np.nan),
        ("mechanisms_recoverable", "table1", "not testable", np.nan),
        ("mechanisms_peak_apart", "main", "not testable", np.nan),
        ("mechanisms_peak_apart", "response", "not testable", -0.5),
        ("mechanisms_peak_apart", "token", "inconclusive", 0.1),
        ("routes_compete", "main", "not supported", -1.0),
    ]
    claims = pd.DataFrame(rows, columns=["claim", "condition", "verdict", "difference"]).assign(model="a")
    assert [(judged.claim, [row["run"] for row in judged.rows]) for judged in list_verdicts(claims)] == [
        (CLAIM_WORDS["routes_compete"], ["main"]),
        (CLAIM_WORDS["mechanisms_peak_apart"], ["token", "response"]),
        (CLAIM_WORDS["mechanisms_recoverable"], ["table1"]),
    ]


def test_a_png_is_lighter_than_matplotlibs_and_looks_the_same(tmp_path):
    figure = Figure((1.5, 1))
    figure.subplots().imshow(np.arange(100).reshape(10, 10), cmap="RdBu_r")
    paths = [tmp_path / "ours.png", tmp_path / "plain.png"]
    save_figure(figure, paths[0])
    figure.savefig(paths[1], dpi=DPI)
    ours, plain = (np.asarray(Image.open(path).convert("RGB"), dtype=int) for path in paths)
    assert np.abs(ours - plain).max() <= 8
    assert paths[0].stat().st_size < paths[1].stat().st_size
    assert round(Image.open(paths[0]).info["dpi"][0]) == DPI


def test_a_table_that_has_none_of_its_sections_measures_is_left_out():
    routes = pd.DataFrame({"model": [OLMO], "condition": "main", "route": "token", "distractors": 1})
    about = {"runs": {"models": [], "versions": {}}, "seeds": {}, "study": "old"}
    for table, shown in ((routes, False), (routes.assign(locality=0.9), True)):
        page = render(
            sources.REPORT.read_text(), {"head_routes": table}, {}, {}, PRINTED, [], departures=[], stale=[], **about
        )
        assert ('id="head_routes"' in page) == shown
