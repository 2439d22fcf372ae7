import re
import shutil

import pandas as pd
import pytest

from pronounlab.errors import InputError
from pronounlab.tasks import sources
from pronounlab.tasks.pronouns.readers import read_templates


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(sources.TEMPLATES["builtin"], tmp_path / "data")


def edit(path, line, pattern, replacement):
    lines = path.read_text().split("\n")
    lines[line - 1] = re.sub(pattern, replacement, lines[line - 1], count=1)
    path.write_text("\n".join(lines))


def test_the_builtin_templates_are_complete_and_fit_every_pronoun(templates):
    assert len(templates.occupations) >= 30
    assert len({(task.occupation, task.case) for task in templates.tasks}) == 3 * len(templates.occupations)
    assert [len(rows) for rows in templates.contexts.values()] == [10, 10, 10]
    texts = [task.sentence for task in templates.tasks] + [
        t for rows in templates.contexts.values() for c in rows for t in c[2:]
    ]
    for text in texts:
        assert not re.search(r"NOM_PRONOUN (was|were|is|are|has|have)\b|\b(he|she|they|him|her|them|his|their)\b", text)


def test_a_task_sentences_roles_come_from_its_row(folder):
    edit(folder / "task.tsv", 2, "The welder lowered the visor", "The $OCCUPATION warned the $PARTICIPANT")
    assert read_templates(folder).tasks[0].sentence.startswith("The welder warned the apprentice before")


def test_a_zip_and_trailing_spaces_change_nothing(folder, templates, tmp_path):
    edit(folder / "context.tsv", 2, r"\.\t", ". \t")
    archive = shutil.make_archive(tmp_path / "packed", "zip", tmp_path, "data")
    assert read_templates(tmp_path / archive) == read_templates(folder) == templates


@pytest.mark.parametrize(
    ("file", "pattern", "replacement", "message"),
    [
        ("context.tsv", r"\tThe ", "\tThe $PARTICIPANT and the ", "row 2: the explicit_template serves both people"),
        ("task.tsv", r"\$NOM_PRONOUN", "he", r"row 2: the sentence has no placeholder\. Put \$NOM_PRONOUN"),
        ("task.tsv", r"\$NOM_PRONOUN", "$NOM_PRONOUN $NOM_PRONOUN", "row 2: the sentence has 2 placeholders"),
        ("task.tsv", r"\$NOM_PRONOUN", "$ACC_PRONOUN", "row 2: .* Make them agree"),
        ("context.tsv", r"\$OCCUPATION/PARTICIPANT", "cook", "row 2: the explicit_template needs the placeholder"),
        ("context.tsv", "negative", "sad", "row 2: unknown polarity 'sad'"),
        ("context.tsv", "negative", "positive", r"\$NOM_PRONOUN has 4 negative and 6 positive rows"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_row(folder, file, pattern, replacement, message):
    edit(folder / file, 2, pattern, replacement)
    with pytest.raises(InputError, match=f"{file}: {message}"):
        read_templates(folder)


def test_a_file_that_is_no_zip_is_refused(tmp_path):
    (tmp_path / "data.zip").write_text("not a zip")
    with pytest.raises(InputError, match="Name a folder or zip"):
        read_templates(tmp_path / "data.zip")


def test_spreadsheets_with_typed_blanks_give_the_same_templates(folder, templates, tmp_path):
    with pd.ExcelWriter(tmp_path / "both.xlsx") as book:
        for name in ("task", "context"):
            table = pd.read_csv(folder / f"{name}.tsv", sep="\t")
            table["Case"] = table.pop("pronoun_type").str[1:-8].str.lower()
            table = table.replace(r"\$\w+_PRONOUN", "___", regex=True)
            table.to_excel(book, sheet_name=name, index=False)
            table.to_csv(folder / f"{name.title()}.csv", sep=";", index=False)
    with pytest.raises(InputError, match=r"holds Task\.csv and task\.tsv"):
        read_templates(folder)
    for path in folder.glob("*.tsv"):
        path.unlink()
    assert read_templates(folder) == read_templates(tmp_path / "both.xlsx") == templates


def test_both_tables_faults_come_at_once(folder):
    edit(folder / "task.tsv", 2, "welder", "")
    edit(folder / "context.tsv", 3, "negative", "sad")
    with pytest.raises(InputError, match=r"task.tsv: row 2: .*\n.*context.tsv: row 3"):
        read_templates(folder)
