"""A hash of a job's code: of the modules that it imports, and their packages' `__init__.py`."""

import ast
import hashlib
import re
import threading
from functools import cache
from pathlib import Path
from typing import NamedTuple

from pronounlab.locations import PACKAGE
from pronounlab.study.prose import remove_prose

# Modules that cannot change a result, or that count by what they give a job: the readers by what they read, and the
# table of families by one entry. Neither they nor what they import count.
UNCOUNTED_MODULES = (
    r"api(\.\w+)*",
    r"errors",
    r"locations",
    r"progress",
    r"settings",
    r"files\.(?!tables)\w+",  # all but files.tables
    r"models\.(catalogue|entries|families|naming)",
    r"models\.hub\w*",
    r"tasks\.sources",
    r"tasks\.\w+\.readers",
    r"experiments\.(job|fetching)",
)
UNCOUNTED = re.compile("|".join(UNCOUNTED_MODULES))
HASH_DIGITS = 16
#: Jobs that start together, each in its thread, would otherwise all parse the same modules.
_PARSING = threading.Lock()


class ParsedModule(NamedTuple):
    code: str  # in normal form, without its prose
    imports: list[str]  # the names within the package that it imports, which need not all be modules


@cache
def fingerprint(*modules: str, package: Path = PACKAGE) -> str:
    """Hash `modules` (such as `methods.das`) and all that they import from the package, without the prose."""
    code_by_module: dict[str, str] = {}
    pending = list(modules)
    while pending:
        name = pending.pop()
        # The package's own __init__.py, whose name here is empty, only exports.
        if not name or name in code_by_module or UNCOUNTED.fullmatch(name):
            continue
        with _PARSING:
            parsed = _read(name, package)
        if parsed is None:
            continue  # The name is that of a function, a class or a constant.
        code_by_module[name] = parsed.code
        parent_package = name.rpartition(".")[0]
        pending += [*parsed.imports, parent_package]

    all_code = repr(sorted(code_by_module.items()))
    return hashlib.sha256(all_code.encode()).hexdigest()[:HASH_DIGITS]


@cache
def _read(module: str, package: Path) -> ParsedModule | None:
    """Parse the module of this name, or return None if the package has none."""
    path = package.joinpath(*module.split("."))
    file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    return _parse(file.read_text(encoding="utf-8")) if file.is_file() else None


@cache
def _parse(source: str) -> ParsedModule:
    tree = ast.parse(source)
    imported: list[str] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imported += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            # In `from a import b`, b may be a module too.
            imported.append(f"{node.module}")
            imported += [f"{node.module}.{alias.name}" for alias in node.names]
    within_package = [name.removeprefix("pronounlab.") for name in imported if name.startswith("pronounlab.")]

    remove_prose(tree)
    # Unlike ast.dump, the unparsed text is the same under every version of Python, but for its f-strings.
    return ParsedModule(code=ast.unparse(_FStringsAsCalls().visit(tree)), imports=within_package)


class _FStringsAsCalls(ast.NodeTransformer):
    """Writes each f-string as a call on its parts, since versions of Python choose different quotes for one."""

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.Call:
        # Some versions put an empty text into a format's specification.
        parts = [part for part in node.values if not (isinstance(part, ast.Constant) and part.value == "")]
        return self._call("<f-string>", parts)

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.Call:
        return self._call("<field>", [node.value, ast.Constant(node.conversion), node.format_spec or ast.Constant("")])

    def _call(self, name: str, arguments: list[ast.expr]) -> ast.Call:
        return ast.Call(ast.Name(name), args=[self.visit(argument) for argument in arguments], keywords=[])
