"""What a module does, as JSON: its syntax tree without comments, docstrings and layout."""

import ast
from collections.abc import Iterator
from typing import Any


def plain(node: Any) -> Any:
    """Convert a syntax tree to JSON. Empty fields are left out, since new Pythons add some."""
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


def imports(tree: ast.AST, package: str) -> Iterator[str]:
    """Yield every imported name that may be a module, including imports inside functions."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = package.rsplit(".", node.level - 1)[0] if node.level else None
            module = ".".join(part for part in (above, node.module) if part)
            yield module
            yield from (f"{module}.{alias.name}" for alias in node.names)


def _is_docstring(node: Any) -> bool:
    return (
        isinstance(node, ast.Expr)
        and isinstance(node.value, ast.Constant)
        and isinstance(node.value.value, str)
    )
