"""Shorten the paths in files that people pass on. A full path gives away a user's name and a machine's layout."""

import os
from pathlib import Path


def without_folders(text: str) -> str:
    """Give the last part of a full path, and any other text as it is."""
    path = Path(os.path.expanduser(text))  # noqa: PTH111  (Path.expanduser raises for an unknown user)
    # One word after a slash may be an instruction to a model, such as /no_think.
    is_one_word = path.parent == path.parent.parent
    is_path = path.is_absolute() and (not is_one_word or os.path.lexists(path))
    return path.name if is_path else text
