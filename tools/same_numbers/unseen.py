"""The statements that the jobs could reach and that no case ran, such as those for a GPU."""

import ast
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from repdiff.pipeline.cache import syntax
from repdiff.pipeline.cache.code import PACKAGE

_IDLE = (ast.Raise, ast.Import, ast.ImportFrom, ast.Pass, ast.Try)
# Functions that today return only words for a message, whatever an earlier commit says of them.
_WORDING = {
    name
    for file in PACKAGE.rglob("*.py")
    for name in re.findall(r"def (\w+)\([^)]*\) -> Wording", file.read_text())
}


def unseen(ran: Mapping[Path, Collection[int]]) -> Counter[str]:
    """`ran` has the lines that ran, for each file in the jobs' keys.

    A function is within reach if it ran, or if one within reach mentions its name. Refusals are
    left out, since they give no number. So are messages, and the places of functions.
    """
    functions = [
        (node, ran[file])
        for file in ran
        for node in ast.walk(syntax.strip(ast.parse(file.read_bytes())))
        if isinstance(node, ast.FunctionDef) and node.name not in _WORDING
    ]
    found: Counter[str] = Counter()
    waiting = [(f, lines) for f, lines in functions if any(_ran(s, lines) for s in _body(f))]
    reached = {function for function, _ in waiting}
    while waiting:
        function, lines = waiting.pop()
        for statement in (statement for statement in _body(function) if not _ran(statement, lines)):
            found[f"{function.name}: {_own_text(statement)}"] += 1
            names = {getattr(n, "id", getattr(n, "attr", "")) for n in ast.walk(statement)}
            fresh = [(f, at) for f, at in functions if f.name in names and f not in reached]
            reached.update(f for f, _ in fresh)
            waiting += fresh
    return found


def _body(node: ast.AST) -> Iterator[ast.stmt]:
    """Its statements at any depth, but for those of functions within it."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef):
            continue
        is_text = isinstance(child, ast.Expr) and isinstance(child.value, ast.Constant)
        if isinstance(child, ast.stmt) and not (is_text or isinstance(child, _IDLE)):
            yield child
        yield from _body(child)


def _ran(statement: ast.stmt, lines: Collection[int]) -> bool:
    return any(at in lines for at in range(statement.lineno, (statement.end_lineno or 0) + 1))


def _own_text(statement: ast.stmt) -> str:
    return ast.unparse(ast.fix_missing_locations(statement)).partition("\n")[0]
