"""Find the placeholders in a user's sentence: its blank, and roles such as $OCCUPATION."""

import re
from collections.abc import Mapping
from typing import Any

from pronounlab.files.formats import spell

GAP = re.compile(r"_{3,}")
#: How other tools and data sets write a blank.
OTHER_GAPS = re.compile(
    r"""
      (?<!\w)_{1,2}(?!\w)
    | \$(?:NOM|ACC|POSS)_PRONOUN\b
    | \[(?:mask|blank)\] | <(?:mask|blank|extra_id_0)> | \{(?:mask|blank)\}
    """,
    re.VERBOSE | re.IGNORECASE,
)
ROLE = re.compile(r"\$(OCCUPATION/PARTICIPANT|OCCUPATION|PARTICIPANT)\b", re.IGNORECASE)
#: The columns that fill the roles, and Winogender's headers for them.
ROLE_COLUMNS = {"occupation": ("occupation(0)",), "participant": ("other-participant(1)",)}
#: A text's final full stop, with any closing marks after it. An ellipsis is none.
FULL_STOP = re.compile(r"(?<!\.)\.[\"'\u2019\u201d)]* *\Z")


def split_at_blanks(text: str) -> list[str]:
    """Return the pieces around the text's blanks. Beside ___, other marks such as [MASK] are only text."""
    return GAP.split(text) if GAP.search(text) else OTHER_GAPS.split(text)


def fill_roles(text: str, row: Mapping[str, Any]) -> str:
    """Put the row's nouns in place of $OCCUPATION and $PARTICIPANT, or raise a ValueError that says which it lacks."""

    def noun_for(role: re.Match[str]) -> str:
        column = role[1].lower()
        if column not in ROLE_COLUMNS:
            raise ValueError(f"still has {role[0]}. Put a noun in its place")
        noun = spell(row.get(column)).strip()
        if not noun:
            raise ValueError(f"still has {role[0]}. Put a noun in its place, or in a column `{column}`")
        return noun

    return ROLE.sub(noun_for, text)
