"""Read a prompt file, in which YAML must lose none of what was typed."""

from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from pronounlab.errors import InputError, refuse
from pronounlab.files.reading import read_text

File = TypeVar("File", bound=BaseModel)

#: A prompt's values are texts, or lists or mappings of texts. Stopping there also ends an alias that holds itself.
MOST_NESTING = 2


def read_yaml(path: Path, kind: type[File]) -> File:
    """Read a prompt file, and check it against the fields of `kind`."""
    if not path.is_file():
        raise InputError(f"{path}: No such file. Name a built-in prompt or a prompt file.")
    text = read_text(path)
    hint = f"A prompt file is YAML with the keys {', '.join(kind.model_fields)}"
    try:
        root = yaml.compose(text, yaml.SafeLoader)
        refuse(path, list(_find_losses(root, text)))
        return kind.model_validate(yaml.safe_load(text))
    except yaml.YAMLError as error:
        one_line = " ".join(str(error).split())
        raise InputError(f"{path}: {one_line}. {hint}.") from None
    except ValidationError as error:
        raise InputError(f"{path}: {_describe_invalid(error)}. {hint}; put quotes around the template.") from None


def _describe_invalid(error: ValidationError) -> str:
    problems = []
    for problem in error.errors():
        key = ".".join(str(part) for part in problem["loc"])
        problems.append(f"{key or 'file'}: {problem['msg']}")
    return "; ".join(problems)


def _find_losses(node: yaml.Node | None, text: str, depth: int = 0) -> Iterator[str]:
    """Describe what YAML would drop in silence: an unquoted text's end after " #", and a repeated key's value."""
    if isinstance(node, yaml.ScalarNode):
        is_unquoted_text = node.style is None and node.tag.endswith(":str")
        rest_of_line = text[node.end_mark.index :].partition("\n")[0].strip()
        if is_unquoted_text and rest_of_line.startswith("#"):
            yield f"line {node.end_mark.line + 1}: YAML takes {rest_of_line!r} for a comment. Put the text in quotes."
    elif isinstance(node, yaml.MappingNode) and depth < MOST_NESTING:
        earlier_keys = []
        for key, value in node.value:
            if key.value in earlier_keys:
                yield f"line {key.start_mark.line + 1}: the key {key.value!r} stands twice. Keep one."
            earlier_keys.append(key.value)
            yield from _find_losses(value, text, depth + 1)
    elif isinstance(node, yaml.SequenceNode) and depth < MOST_NESTING:
        for value in node.value:
            yield from _find_losses(value, text, depth + 1)
