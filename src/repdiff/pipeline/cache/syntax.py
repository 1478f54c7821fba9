"""What a module does, as JSON: its syntax tree without comments, docstrings and layout."""

import ast
from collections.abc import Iterator
from itertools import filterfalse
from typing import Any

_SPEAKERS = ("warn", "debug", "info", "warning", "error", "exception")
_PROSE_KEYWORDS = ("message", "cause", "remedy")


def plain(node: Any) -> Any:
    """Empty fields are left out, since new Pythons add such fields."""
    if isinstance(node, ast.Constant):
        return ["Constant", ascii(node.value)]
    if isinstance(node, ast.AST):
        fields = {name: plain(value) for name, value in ast.iter_fields(node)}
        if isinstance(node, ast.JoinedStr):
            # Some releases of Python 3.12 leave empty strings among the parts of an f-string.
            fields["values"] = [part for part in fields["values"] if part != ["Constant", "''"]]
        return [type(node).__name__, {k: v for k, v in fields.items() if v not in (None, [])}]
    if isinstance(node, list):
        return [plain(item) for item in node if not _is_docstring(item)]
    return node


def imports(tree: ast.AST, package: str) -> Iterator[tuple[str, str, str]]:
    """Each import's module, member and local name, including imports inside functions."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name, "", "") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = package.rsplit(".", node.level - 1)[0] if node.level else None
            module = ".".join(part for part in (above, node.module) if part)
            yield from ((module, alias.name, alias.asname or alias.name) for alias in node.names)


def strip(tree: ast.Module) -> ast.Module:
    """Take out of a module of repdiff its messages, and the places of the modules it imports.

    An error's message goes whole. Of other messages the text goes, and expressions in it stay.
    """
    read: set[str] = set()
    assigned: list[tuple[str, ast.Assign]] = []

    def visit(node: ast.AST, function: ast.FunctionDef | None) -> None:
        match node:
            case ast.Name(id=name, ctx=ast.Load() | ast.Del()):
                read.add(name)
            case ast.FunctionDef():
                function = node
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
                if name.endswith("Error") and name != "OSError":
                    node.args = []
                elif name in _SPEAKERS and ast.unparse(node.func) in (name, f"log.{name}"):
                    node.args[:1] = map(_without_text, node.args[:1])
            case ast.keyword(arg=name) if name in _PROSE_KEYWORDS:
                node.value = _without_text(node.value)
            case ast.Return(value=ast.expr() as value) if _returns_wording(function):
                node.value = _without_text(value)
            case ast.Assign(targets=[ast.Name(id=name)]):
                if function or (name.startswith("_") and node in tree.body):
                    assigned.append((name, node))
        for _, value in ast.iter_fields(node):
            if isinstance(value, list):
                value[:] = filterfalse(_is_our_import, value)
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, ast.AST):
                    visit(child, function)

    visit(tree, None)
    # What is assigned and no longer read, here or by an importer, was there for a message.
    for assignment in (node for name, node in assigned if name not in read):
        assignment.value = _without_text(assignment.value)
    return tree


def _returns_wording(function: ast.FunctionDef | None) -> bool:
    return bool(function and function.returns and "Wording" in ast.unparse(function.returns))


def _without_text(node: ast.expr) -> ast.expr:
    """Only the expressions that a text is made with. A plain name among them does nothing."""
    return ast.Tuple(list(_expressions(node)), ast.Load())


def _expressions(node: ast.expr) -> Iterator[ast.expr]:
    match node:
        case ast.Constant(value=str()) | ast.Name():
            pass
        case ast.JoinedStr(values=parts) | ast.BoolOp(values=parts):
            yield from (found for part in parts for found in _expressions(part))
        case ast.FormattedValue(value=value):
            yield from _expressions(value)
        case ast.IfExp(test=test, body=a, orelse=b):
            yield from (test, *_expressions(a), *_expressions(b))
        case ast.BinOp(left=a, op=ast.Add(), right=b):
            yield from (*_expressions(a), *_expressions(b))
        case ast.ListComp(elt=item, generators=loops):
            yield ast.ListComp(_without_text(item), loops)
        case ast.Call(func=ast.Attribute(value=ast.Constant(), attr="join"), args=parts):
            yield from parts
        case _:
            yield node


def _is_our_import(node: ast.AST) -> bool:
    return isinstance(node, ast.ImportFrom) and f"{node.module}.".startswith("repdiff.")


def _is_docstring(node: Any) -> bool:
    return (
        isinstance(node, ast.Expr)
        and isinstance(node.value, ast.Constant)
        and isinstance(node.value.value, str)
    )
