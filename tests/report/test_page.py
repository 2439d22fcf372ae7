import pandas as pd

from pronounlab.models.catalogue import CATALOGUE
from pronounlab.report.latex import to_latex
from pronounlab.report.page import lay_out, render
from pronounlab.study.registry import EXPERIMENTS
from pronounlab.tasks import sources

OLMO = "allenai/OLMo-2-0425-1B-Instruct"
PRINTED = pd.read_csv(sources.PRINTED)
SECTIONS = {section.table: section for declared in EXPERIMENTS.values() for section in declared.sections}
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


def test_table_8_joins_the_numbers_of_distractors_as_the_paper_does():
    assert "\nmine & 0 / 1 & 50.0 / 25.0 \\\\\n" in to_latex(
        EXPERIMENTS["behaviour"].layouts["base_accuracy"], ACCURACY.query("condition == 'main'")
    )


def test_a_table_that_has_none_of_its_sections_measures_is_left_out():
    routes = pd.DataFrame({"model": [OLMO], "condition": "main", "route": "token", "distractors": 1})
    about = {"runs": {"models": [], "versions": {}}, "seeds": {}, "study": "old"}
    for table, shown in ((routes, False), (routes.assign(locality=0.9), True)):
        page = render(
            sources.REPORT.read_text(), {"head_routes": table}, {}, PRINTED, [], departures=[], stale=[], **about
        )
        assert ('<section id="head_routes"' in page) == shown
