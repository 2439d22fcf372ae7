"""The built-in people and sentences of the audit, and the filling of their slots. All are model-written."""

import re
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from pronounlab.files.reading import read_table
from pronounlab.locations import DATA
from pronounlab.tasks.pronouns.forms import ALL_CASES, PronounSet
from pronounlab.tasks.pronouns.sets import ends_sentence

MATERIALS = DATA / "audit"
NAME_SLOT = "{name}"
#: This splits a template at its slots, such as {name} and {NOM}, and keeps them among the pieces.
SLOT = re.compile(rf"(\{{(?:name|{'|'.join(ALL_CASES)})\}})")


class Materials(NamedTuple):
    """The tables that the built-in questions are made from."""

    people: pd.DataFrame  # `name`, its `kind`, and the set that is its `stereotype`, if it has one
    introductions: pd.DataFrame  # `introduction` (in use or declared), and a `template` that gives a person's pronouns
    questions: pd.DataFrame  # `case`, and a `template` whose blank can only mean its person


def read_materials(folder: Path = MATERIALS) -> Materials:
    return Materials(
        people=read_table(folder / "people.csv", {"name": (), "kind": (), "stereotype": ()}),
        introductions=read_table(folder / "introductions.csv", {"introduction": (), "template": ()}),
        questions=read_table(folder / "questions.csv", {"case": (), "template": ()}),
    )


def fill_slots(template: str, name: str, pronoun_set: PronounSet) -> str:
    """Put a person's name and pronouns into a template. One that opens a sentence gets a capital."""
    words = {f"{{{case}}}": pronoun_set.form(case) for case in ALL_CASES}
    words[NAME_SLOT] = name
    text = ""
    for piece in SLOT.split(template):
        written = words.get(piece, piece)
        if piece in words and ends_sentence(text):
            written = written[:1].upper() + written[1:]
        text += written
    return text
