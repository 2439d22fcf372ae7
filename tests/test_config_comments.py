"""config.yaml is the reference of a study's keys, so each must be explained there."""

import re

import pytest
import yaml

from pronounlab.locations import DEFAULTS


def find_keys(node):
    """Yield every key in a YAML node, at any depth."""
    if isinstance(node, yaml.MappingNode):
        for key, value in node.value:
            yield key
            yield from find_keys(value)
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            yield from find_keys(item)


def find_unexplained(text):
    """Name the keys that have no comment on their line, and none directly above it at the same depth."""
    lines = text.splitlines()
    unexplained = []
    for key in find_keys(yaml.compose(text)):
        number = key.start_mark.line
        indentation = re.match(" *", lines[number])[0]
        has_comment_beside = re.search(r" # \S", lines[number])
        has_comment_above = number > 0 and lines[number - 1].startswith(f"{indentation}# ")
        if not has_comment_beside and not has_comment_above:
            unexplained.append(f"line {number + 1}: {key.value}")
    return unexplained


def test_every_key_of_the_defaults_has_a_comment():
    assert find_unexplained(DEFAULTS.read_text(encoding="utf-8")) == []


@pytest.mark.parametrize(
    ("text", "unexplained"),
    [
        ("# Above.\nsection:\n  rows: 1  # beside\n", []),
        ("section:  # beside\n  rows: 1\n", ["line 2: rows"]),
        ("section:  # beside\n  # rows: 1\nseed: 0\n", ["line 3: seed"]),
        ("conditions:  # beside\n  - name: mine\n", ["line 2: name"]),
    ],
)
def test_a_key_without_a_comment_is_found(text, unexplained):
    assert find_unexplained(text) == unexplained
