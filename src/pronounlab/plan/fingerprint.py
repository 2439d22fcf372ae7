"""A hash of a job's code, which lets Snakemake notice changes in the modules that the job imports."""

import ast
import hashlib
from functools import cache
from pathlib import Path

from pronounlab.locations import PACKAGE

# Modules that cannot change a result. Neither they nor what they import count.
PLUMBING = frozenset(
    ["artifacts", "errors", "locations", "progress", "resuming", "jobs.runner", "model.catalogue", "model.hub"]
)


def fingerprint(module: str, package: Path = PACKAGE) -> str:
    """Hash `module` (such as `jobs.train`) and all that it imports from the package, without the prose."""
    code: dict[str, str] = {}
    pending = [module]
    while pending:
        name = pending.pop()
        path = package.joinpath(*name.split(".")).with_suffix(".py")
        if name not in code and name not in PLUMBING and path.is_file():
            code[name], imports = _parse(path.read_text(encoding="utf-8"))
            pending += imports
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
        elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = [statement for statement in node.body if not _is_docstring(statement)]
    # Unlike ast.dump, the unparsed text is all but independent of the Python version.
    return ast.unparse(tree), [name.partition(".")[2] for name in names if name.startswith("pronounlab.")]


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
