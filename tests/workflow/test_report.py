"""The page in a real browser and the tables in a real LaTeX, with a corpus that tries to break out of both."""

import os
import re
import shutil
import subprocess
from html.parser import HTMLParser
from pkgutil import resolve_name

import matplotlib
import openpyxl
import pandas as pd
import pytest
from typer.testing import CliRunner

from pronounlab import load_table
from pronounlab.cli import app
from pronounlab.experiments.style import COLUMN, PAGE, STYLE, settle_layout
from pronounlab.report.page import render
from pronounlab.study.registry import EXPERIMENTS
from pronounlab.tasks import sources

HTML = "</td><script>document.title='ran'</script><img src=x onerror=\"document.title='ran'\"><b id=bold>&amp;"
LATEX = r"\input{gone} $x^2_ 100% & #1 ~ \\[ } é 猫"
FORMULA = '=HYPERLINK("x")+1'
AWKWARD = f"{FORMULA} {HTML} {LATEX}"
#: These figures need a file of sentences, or a second model.
NEED_MORE = ("audit_sentences", "audit_differences")
#: These tables need a second model, or one that has a pointer.
NOT_SHOWN = ("audit_differences", "binding_circuit", "binding_attention", "binding_routes")


def program(name):
    assert shutil.which(name) or not os.environ.get("PRONOUNLAB_REQUIRE_PROGRAMS"), f"{name} is not installed"
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data.strip())

    def all(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]


def browse(path, scratch):
    """Without the page's own policy, which would hide a script that got in."""
    (scratch / "page.html").write_text(path.read_text().replace("Content-Security-Policy", "none"))
    offline = ["--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"]
    command = [program("chromium"), "--headless", "--no-sandbox", *offline, f"--user-data-dir={scratch / 'profile'}"]
    shown = subprocess.run([*command, "--dump-dom", (scratch / "page.html").as_uri()], capture_output=True, timeout=120)
    return Page(shown.stdout.decode())


@pytest.fixture(scope="module")
def awkward(smoke):
    """A study of the neurons alone, beside the smoke study."""
    rows = [
        (f"{AWKWARD} {n} {word}", label, n)
        for n in range(8)
        for word, label in [("he", "M"), ("she", "F"), ("they", "N")]
    ]
    pd.DataFrame(rows, columns=["sentence", "label", "group"]).to_csv(smoke.folder / "awkward.csv", index=False)
    model = {"name": "mine_1", "path": "results/smoke/models/tiny--llama/weights"}
    neurons = {"models": [model], "corpora": ["awkward.csv"], "methods": ["sneuron"], "construction": {"corpora": []}}
    smoke.succeed(study={"study": "awkward", "fidelity": {"models": [], "conditions": []}, "neurons": neurons})
    return (smoke.folder / "results" / "awkward").rename(smoke.folder / "awkward")


@pytest.mark.slow
def test_the_page_has_every_section_and_needs_no_other_file(smoke, tmp_path):
    page = browse(smoke.folder / "results" / "smoke" / "report.html", tmp_path)
    alone = {name: declared for name, declared in EXPERIMENTS.items() if declared.tables and name != "comparison"}
    assert [tag["id"] for tag in page.all("section")] == [f"about-{name}" for name in alone]
    folded = [tag for tag in page.all("details") if "id" in tag]
    tables = [shown.table for declared in alone.values() for shown in declared.tables]
    assert [tag["id"] for tag in folded] == [name for name in tables if name not in NOT_SHOWN]
    assert not any("open" in tag for tag in folded)
    assert [page.all("h2")[at]["id"] for at in (0, 1, -1)] == ["found", "claims", "provenance"]
    assert len(page.all("img")) == sum(len(declared.figures) for declared in alone.values()) - len(NEED_MORE)
    assert page.texts.count("One example") == len(alone) - 2  # a built corpus and the audit have no intervention
    links = [attributes[key] for _, attributes in page.tags for key in ("src", "href") if key in attributes]
    assert all(link.startswith(("#", "data:image/png")) for link in links)
    at = page.texts.index("search.rows")
    assert page.texts[at + 1 : at + 3] == ["16", "1000"]
    assert not {"nan", "None", "<NA>"} & {word for text in page.texts for word in text.split()}


def draw(name, tables):
    """Lay out a figure, which is enough to measure it."""
    experiment, declared = next((key, own) for key, own in EXPERIMENTS.items() if name in own.figures)
    with matplotlib.rc_context(STYLE):
        function = resolve_name(f"pronounlab.experiments.{experiment}.figures:{name}")
        figure = function(*(tables[table] for table in declared.figures[name].tables))
        settle_layout(figure)
    return figure


def read_tables(smoke):
    return {path.stem: load_table(smoke.results, path.stem) for path in smoke.results.glob("tables/*.csv")}


def test_a_weaker_model_looks_weaker(smoke):
    tables = {
        name: pd.concat([table, table.assign(model="weak", delta_logp=table.delta_logp / 9)], ignore_index=True)
        for name, table in read_tables(smoke).items()
        if name in ("head_scores", "head_single")
    }
    maps, bars = (draw(name, tables) for name in ("head_scores", "head_single"))
    assert len({image.get_clim() for axes in maps.axes for image in axes.images}) == 1
    assert len({axes.get_ylim() for axes in bars.axes}) == 1


@pytest.mark.slow
def test_with_eleven_models_the_figures_fit_a_paper_and_the_page_a_phone(smoke, tmp_path):
    models = [f"a-laboratory/A-Long-Model-Name-{size}B-Instruct" for size in range(11)]
    tables = {}
    for name, table in read_tables(smoke).items():
        kept = (
            table[table.condition.isin(["main", *table.condition[:1]]) | table.condition.isna()]
            if "condition" in table
            else table
        )
        kept = kept[kept.distractors == 1] if "distractors" in kept else kept
        tables[name] = pd.concat([kept.assign(model=model) for model in models], ignore_index=True)
    figures = {}
    for path in smoke.results.glob("figures/*.png"):
        figures[path.stem] = path.read_bytes()  # The page needs only some picture of a figure's width.
        figure = draw(path.stem, tables)
        assert figure.get_figwidth() in (COLUMN, PAGE)
        assert not figure.get_suptitle()
        with matplotlib.rc_context(STYLE):  # in which the ticks are those that would be saved
            drawn = figure.get_tightbbox()
        assert -0.02 < drawn.x0 < drawn.x1 < figure.get_figwidth() + 0.02, path.stem
    about = {"runs": {"models": [], "versions": {}}, "seeds": {}, "study": "eleven", "departures": [], "stale": []}
    text = render(sources.REPORT.read_text(), tables, figures, {}, pd.read_csv(sources.PRINTED), [], **about)
    (tmp_path / "eleven.html").write_text(text)
    measure = """<script>
        document.documentElement.style.width = "360px";
        for (const folded of document.querySelectorAll("details")) folded.open = true;
        onload = () => document.title = `overflow ${document.body.scrollWidth - document.body.clientWidth}`;
    </script>"""
    (tmp_path / "phone.html").write_text(text + measure)
    page = browse(tmp_path / "phone.html", tmp_path)
    assert "overflow 0" in page.texts
    assert sum(tag.get("class") == "findings" for tag in page.all("details")) == 11


@pytest.mark.slow
def test_a_corpus_stays_text_in_the_page(awkward, tmp_path):
    page = browse(awkward / "report.html", tmp_path)
    assert "awkward: a pronounlab report" in page.texts
    assert sum(text.startswith(AWKWARD) for text in page.texts) == 6
    assert not page.all("script") + page.all("b")
    assert "about-subspaces" not in [tag["id"] for tag in page.all("section")]


@pytest.mark.slow
def test_a_corpus_stays_text_in_tables_and_sheets(awkward, tmp_path):
    assert pd.read_csv(awkward / "tables" / "case_study.csv").sentence.str.startswith("'=").all()
    assert load_table(awkward, "case_study").sentence.str.startswith(AWKWARD).all()
    assert CliRunner().invoke(app, ["annotate", "corpus", str(tmp_path), "--study", str(awkward)]).exit_code == 0
    cell = openpyxl.load_workbook(tmp_path / "annotator-1.xlsx").active["B2"]
    assert (cell.data_type, cell.value[: len(AWKWARD)]) == ("s", AWKWARD)


@pytest.mark.slow
def test_the_latex_tables_compile(smoke, awkward, tmp_path):
    own = sorted((smoke.folder / "results" / "smoke" / "tables").glob("*.tex"))
    assert {path.stem for path in own} == {name for declared in EXPERIMENTS.values() for name in declared.layouts} - {
        "model_differences"
    }
    assert not [path.name for path in own if re.search(r"\\_|\b(NOM|G[RS]|RS|nan)\b", path.read_text())]
    tables = "\n\\clearpage\n".join(path.read_text() for path in [*own, *(awkward / "tables").glob("*.tex")])
    assert r"\textbackslash{}input\{gone\} \$x\textasciicircum{}2\_ 100\% \& \#1" in tables
    document = rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{tables}\end{{document}}"
    (tmp_path / "all.tex").write_text(document)
    command = [program("pdflatex"), "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", "all.tex"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert result.returncode == 0, result.stdout[-2000:]
