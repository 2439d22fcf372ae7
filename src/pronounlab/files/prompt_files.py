"""Reading a prompt file, in which YAML must lose none of what was typed."""

from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from pronounlab.errors import InputError, refuse
from pronounlab.files.reading import read_text

File = TypeVar("File", bound=BaseModel)


def read_yaml(path: Path, kind: type[File]) -> File:
    keys = f"A prompt file is YAML with the keys {', '.join(kind.model_fields)}"
    if not path.is_file():
        raise InputError(f"{path}: No such file. Name a built-in prompt or a prompt file.")
    try:
        text = read_text(path)
        refuse(path, list(_find_losses(yaml.compose(text, yaml.SafeLoader), text)))
        return kind.model_validate(yaml.safe_load(text))
    except yaml.YAMLError as error:
        raise InputError(f"{path}: {' '.join(str(error).split())}. {keys}.") from None
    except ValidationError as error:
        problems = "; ".join(f"{'.'.join(map(str, e['loc'])) or 'file'}: {e['msg']}" for e in error.errors())
        raise InputError(f"{path}: {problems}. {keys}; put quotes around the template.") from None


def _find_losses(node: yaml.Node | None, text: str, depth: int = 0) -> Iterator[str]:
    if isinstance(node, yaml.ScalarNode):
        rest = text[node.end_mark.index :].partition("\n")[0]
        if node.style is None and node.tag.endswith(":str") and rest.lstrip().startswith("#"):
            yield f"line {node.end_mark.line + 1}: YAML takes {rest.strip()!r} for a comment. Put the text in quotes."
    elif isinstance(node, yaml.MappingNode) and depth < 2:
        for at, (key, value) in enumerate(node.value):
            if key.value in [earlier.value for earlier, _ in node.value[:at]]:
                yield f"line {key.start_mark.line + 1}: the key {key.value!r} stands twice. Keep one."
            yield from _find_losses(value, text, depth + 1)
    elif isinstance(node, yaml.SequenceNode) and depth < 2:
        for value in node.value:
            yield from _find_losses(value, text, depth + 1)
