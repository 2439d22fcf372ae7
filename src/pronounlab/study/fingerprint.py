"""A hash of a job's code: of the modules that it imports, and their packages' `__init__.py`."""

import ast
import hashlib
import re
from functools import cache
from pathlib import Path

from pronounlab.locations import PACKAGE
from pronounlab.study.prose import remove_prose

# Modules that cannot change a result, or that count by what they give a job: the readers by what they read, and the
# table of families by one entry. Neither they nor what they import count.
UNCOUNTED = re.compile(
    r"api(\.\w+)*|errors|locations|progress|settings|files\.(?!tables)\w+|models\.(catalogue|entries|families|naming)"
    r"|models\.hub\w*|tasks\.(sources|\w+\.readers)|experiments\.(job|fetching)"
)


@cache
def fingerprint(*modules: str, package: Path = PACKAGE) -> str:
    """Hash `modules` (such as `methods.das`) and all that they import from the package, without the prose."""
    code: dict[str, str] = {}
    pending = list(modules)
    while pending:
        name = pending.pop()
        place = package.joinpath(*name.split("."))
        path = place / "__init__.py" if place.is_dir() else place.with_suffix(".py")
        # The package's own __init__.py, whose name here is empty, only exports.
        if name and name not in code and not UNCOUNTED.fullmatch(name) and path.is_file():
            code[name], imports = _parse(path.read_text(encoding="utf-8"))
            pending += [*imports, name.rpartition(".")[0]]
    return hashlib.sha256(repr(sorted(code.items())).encode()).hexdigest()[:16]


@cache
def _parse(source: str) -> tuple[str, list[str]]:
    """The code in normal form, and the names in the package that it may import."""
    tree = ast.parse(source)
    names: list[str] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [f"{node.module}", *(f"{node.module}.{alias.name}" for alias in node.names)]
    remove_prose(tree)
    # Unlike ast.dump, the unparsed text is all but independent of the Python version.
    return ast.unparse(tree), [name.partition(".")[2] for name in names if name.startswith("pronounlab.")]
