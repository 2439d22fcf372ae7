"""Removing from a module's syntax tree what only people read: docstrings, messages, progress labels and exports.

The conditions under which a message is given stay, since a new guard may refuse what an old result was made from.
"""

import ast
from collections.abc import Iterable, Iterator, Sequence

#: Calls whose arguments are one message, however it is put together.
MESSAGES = ("InputError", "TooLarge", "ValueError", "note", "note_once")
#: Calls whose arguments are a subject and a list of messages, each under its condition.
LISTS = ("refuse", "listing")
#: Calls that show progress, with the place of their argument `label`.
LABELS = {"Progress": 0, "track": 1, "batches": 0}
#: A variable of this name holds messages, even if it is returned or handed on.
PROBLEMS = "problems"

Function = ast.FunctionDef | ast.AsyncFunctionDef
WithDocstring = ast.Module | ast.ClassDef | Function


def remove_prose(tree: ast.Module) -> None:
    """Change `tree` in place, so that rewording a message leaves it the same."""
    words = _Words()
    for node in ast.walk(tree):
        if isinstance(node, WithDocstring):
            node.body = [statement for statement in node.body if not _is_docstring_or_exports(statement)]
        elif isinstance(node, ast.Raise) and isinstance(node.exc, ast.Call):
            words.mark(*node.exc.args)
        elif isinstance(node, ast.Call):
            words.mark_arguments(node)
        elif _is_warning(node):
            words.mark(node)

    # Walking a tree is slow, so each function is walked once, and not in every round.
    scopes = [_Scope(function) for function in _outermost_functions(tree)]
    private = [scope for scope in scopes if scope.function.name.startswith("_") and scope.function in tree.body]
    module_readings = _find_readings(ast.walk(tree)) if private else []

    # A message may pass through several variables and functions on its way.
    while True:
        marked_before = len(words.marked)
        for scope in scopes:
            words.follow_variables(scope)
            if scope in private:
                words.follow_result(scope, module_readings)
        if len(words.marked) == marked_before:
            break
    words.visit(tree)


class _Scope:
    """A function, with what it stores in its variables, where it reads them, and what it returns."""

    def __init__(self, function: Function) -> None:
        nodes = list(ast.walk(function))
        self.function = function
        self.stores = list(_find_stores(nodes))
        receivers = {variable for variable, _ in self.stores}
        self.readings = [node for node in _find_readings(nodes) if node not in receivers]
        self.global_names = {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
        self.results = [node.value for node in nodes if isinstance(node, (ast.Return, ast.Yield))]
        self.has_inner_function = any(isinstance(node, Function) for node in nodes[1:])


class _Words(ast.NodeTransformer):
    """The expressions whose value ends in a message and nowhere else. Visiting a tree empties their text."""

    def __init__(self) -> None:
        self.marked: set[ast.AST] = set()

    def mark(self, *expressions: ast.AST | None) -> None:
        """Mark expressions as words, with all the parts that their values are made of."""
        for expression in expressions:
            if expression is not None and expression not in self.marked:
                self.marked.add(expression)
                self.mark(*_parts_of_value(expression))

    def mark_arguments(self, call: ast.Call) -> None:
        """Mark the words among a call's arguments, if it is one of MESSAGES, LISTS or LABELS."""
        name = getattr(call.func, "id", None) or getattr(call.func, "attr", None)
        if name in MESSAGES:
            self.mark(*call.args)
        elif name in LISTS:
            self.mark(*call.args, *(keyword.value for keyword in call.keywords))
        elif name in LABELS:
            place = LABELS[name]
            by_position = call.args[place : place + 1]
            by_keyword = [keyword.value for keyword in call.keywords if keyword.arg == "label"]
            self.mark(*filter(_is_text, by_position + by_keyword))

    def follow_variables(self, scope: _Scope) -> None:
        """Mark what is put into each local variable that is read only for messages."""
        for_messages = {node.id for node in scope.readings if node in self.marked}
        for_other_uses = {node.id for node in scope.readings if node not in self.marked}
        names = (for_messages - for_other_uses - scope.global_names) | {PROBLEMS}
        self.mark(*(value for variable, value in scope.stores if variable.id in names))

    def follow_result(self, scope: _Scope, module_readings: Sequence[ast.Name]) -> None:
        """Mark what a private function of the module returns, if it is called only for messages."""
        uses = [node for node in module_readings if node.id == scope.function.name]
        if uses and self.marked.issuperset(uses) and not scope.has_inner_function:
            self.mark(*scope.results)

    def visit(self, node: ast.AST) -> ast.AST:
        if node in self.marked and _is_text(node):
            return ast.Constant("")
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) in MESSAGES:
            node.args = []
        return self.generic_visit(node)


def _is_text(node: ast.AST) -> bool:
    return isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Constant) and isinstance(node.value, str))


def _is_warning(node: ast.AST) -> bool:
    """A warning is prose wherever it is put together."""
    match node:
        case ast.JoinedStr(values=[ast.Constant(value=str(start)), *_]) | ast.Constant(value=str(start)):
            return start.startswith("Warning: ")
    return False


def _parts_of_value(expression: ast.AST) -> list[ast.expr]:
    """Return the parts of an expression that its value is made of, and not those that decide between values."""
    match expression:
        case ast.List() | ast.Tuple():
            return expression.elts
        case ast.ListComp() | ast.GeneratorExp():
            return [expression.elt]
        case ast.IfExp():
            return [expression.body, expression.orelse]
        case ast.BinOp(op=ast.Add() | ast.Mult()):
            return [expression.left, expression.right]
        case ast.JoinedStr() | ast.BoolOp(op=ast.Or()):
            return expression.values
        case ast.Starred() | ast.FormattedValue():
            return [expression.value]
        case ast.Call(func=ast.Name(id="list") | ast.Attribute(attr="join")):
            return expression.args
        case ast.Call(func=ast.Name()):
            return [expression.func]
    return []


def _find_stores(nodes: Iterable[ast.AST]) -> Iterator[tuple[ast.Name, ast.expr | None]]:
    """Yield each variable that is assigned or appended to, with the value."""
    for node in nodes:
        match node:
            case ast.Assign(targets=[ast.Name() as variable]):
                yield variable, node.value
            case ast.AugAssign(target=ast.Name() as variable) | ast.AnnAssign(target=ast.Name() as variable):
                yield variable, node.value
            case ast.Call(func=ast.Attribute(ast.Name() as variable, "append" | "extend" | "insert"), args=[*_, value]):
                yield variable, value


def _find_readings(nodes: Iterable[ast.AST]) -> list[ast.Name]:
    return [node for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)]


def _outermost_functions(scope: ast.Module | ast.ClassDef) -> Iterator[Function]:
    for statement in scope.body:
        if isinstance(statement, Function):
            yield statement
        elif isinstance(statement, ast.ClassDef):
            yield from _outermost_functions(statement)


def _is_docstring_or_exports(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(value=ast.Constant()) | ast.Assign(targets=[ast.Name(id="__all__")]):
            return True
    return False
