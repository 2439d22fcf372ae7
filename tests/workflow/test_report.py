"""The page in a real browser and the tables in a real LaTeX, with a corpus that tries to break out of both."""

import os
import shutil
import subprocess
from html.parser import HTMLParser

import openpyxl
import pandas as pd
import pytest
from typer.testing import CliRunner

from pronounlab import load_table
from pronounlab.cli import app
from pronounlab.study.registry import EXPERIMENTS

HTML = "</td><script>document.title='ran'</script><img src=x onerror=\"document.title='ran'\"><b id=bold>&amp;"
LATEX = r"\input{gone} $x^2_ 100% & #1 ~ \\[ } é 猫"
FORMULA = '=HYPERLINK("x")+1'
AWKWARD = f"{FORMULA} {HTML} {LATEX}"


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
    assert [tag["id"] for tag in page.all("section")] == [
        section.table for declared in EXPERIMENTS.values() for section in declared.sections
    ]
    assert [page.all("h2")[at]["id"] for at in (0, -1)] == ["claims", "provenance"]
    assert len(page.all("img")) == 15
    links = [attributes[key] for _, attributes in page.tags for key in ("src", "href") if key in attributes]
    assert all(link.startswith(("#", "data:image/png")) for link in links)
    at = page.texts.index("search.rows")
    assert page.texts[at + 1 : at + 3] == ["16", "1000"]
    assert not {"nan", "None", "<NA>"} & {word for text in page.texts for word in text.split()}


@pytest.mark.slow
def test_a_corpus_stays_text_in_the_page(awkward, tmp_path):
    page = browse(awkward / "report.html", tmp_path)
    assert "awkward: a pronounlab report" in page.texts
    assert sum(text.startswith(AWKWARD) for text in page.texts) == 6
    assert not page.all("script") + page.all("b")
    assert "das" not in [tag["id"] for tag in page.all("section")]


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
    assert {path.stem for path in own} == {name for declared in EXPERIMENTS.values() for name in declared.layouts}
    tables = "\n\\clearpage\n".join(path.read_text() for path in [*own, *(awkward / "tables").glob("*.tex")])
    assert r"\textbackslash{}input\{gone\} \$x\textasciicircum{}2\_ 100\% \& \#1" in tables
    document = rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{tables}\end{{document}}"
    (tmp_path / "all.tex").write_text(document)
    command = [program("pdflatex"), "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", "all.tex"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert result.returncode == 0, result.stdout[-2000:]
