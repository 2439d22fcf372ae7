"""All rule files share one namespace. None may rely on that for a name, unless common.smk defines it."""

import symtable
from pathlib import Path
from types import SimpleNamespace

import pytest
from snakemake.parser import parse
from snakemake.sourcecache import LocalSourceFile

from pronounlab.locations import PROJECT

FILES = sorted((PROJECT / "workflow" / "rules").glob("*.smk"))


def scope_of(path):
    """The symbol table of the Python code that Snakemake turns the file into."""
    workflow = SimpleNamespace(sourcecache=SimpleNamespace(open=lambda _: Path(path).open(encoding="utf-8")))  # noqa: SIM115
    code, _ = parse(LocalSourceFile(path), workflow, linemap={})
    return symtable.symtable(code, str(path), "exec")


def assigned_names(scope):
    return {symbol.get_name() for symbol in scope.get_symbols() if symbol.is_assigned()}


def imported_names(scope):
    return {symbol.get_name() for symbol in scope.get_symbols() if symbol.is_imported()}


def used_globals(scope):
    names = {symbol.get_name() for symbol in scope.get_symbols() if symbol.is_global() and symbol.is_referenced()}
    return names.union(*map(used_globals, scope.get_children()))


@pytest.fixture(scope="module")
def scopes():
    return {path.stem: scope_of(path) for path in FILES}


def test_no_name_passes_between_rule_files_by_the_order_of_their_includes(scopes):
    shared = assigned_names(scopes["common"])
    bound = {name: assigned_names(scope) | imported_names(scope) for name, scope in scopes.items()}
    bound_anywhere = set().union(*bound.values())
    borrowed = {name: (used_globals(scope) & bound_anywhere) - bound[name] - shared for name, scope in scopes.items()}
    assert {name: names for name, names in borrowed.items() if names} == {}


def test_no_rule_file_replaces_a_shared_name(scopes):
    shared = {name for name in assigned_names(scopes["common"]) if not name.startswith("__")}
    for name, scope in scopes.items():
        if name != "common":
            assert shared.isdisjoint(assigned_names(scope) | imported_names(scope)), name
