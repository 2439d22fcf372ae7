"""The prompt of Trinley et al., which is not ours to ship. It is read out of their script, which is never run."""

import ast
import hashlib
from pathlib import Path

from pronounlab.errors import InputError
from pronounlab.files.digests import cache_folder
from pronounlab.files.downloads import download
from pronounlab.tasks import sources
from pronounlab.tasks.prompts import fill_fields


def locate_prompt(name: str) -> Path:
    """Return the file of a built-in prompt or of a user's. For `authors`, that is their script, fetched if need be.

    It lies in the cache and not in the study, because planning reads the prompt before any job runs.
    """
    if name != sources.AUTHORS:
        return sources.locate(name, sources.PROMPTS)
    url, sha256, key = sources.AUTHORS_SCRIPT
    path = cache_folder("downloads") / sha256 / Path(url).name
    if not path.is_file():
        download(url, sha256, path, remedy=f"Download it elsewhere, and put the file's path in {key}.")
    return path


def read_authors_template(path: Path) -> str:
    """Return the script's prompt as a template with the fields {text} and {options}."""
    url, sha256, _ = sources.AUTHORS_SCRIPT
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Name a copy of {url}.") from None
    source = source.replace(b"\r\n", b"\n")  # as git checks it out on Windows
    if hashlib.sha256(source).hexdigest() != sha256:
        raise InputError(f"{path} is not the authors' script. Name an unchanged copy of {url}, or a YAML prompt file.")

    statements = ast.parse(source).body
    frame = next(
        node.value
        for node in statements
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "PROMPT_TEMPLATE"
    )
    # This function returns an f-string, in which the options follow the question's words.
    asking = next(node for node in statements if isinstance(node, ast.FunctionDef) and node.name == "make_question")
    question = next(node for node in ast.walk(asking) if isinstance(node, ast.JoinedStr))
    words = ast.literal_eval(question.values[0])
    return fill_fields(ast.literal_eval(frame), {"input_text": "{text}", "question": f"{words}{{options}}"})
