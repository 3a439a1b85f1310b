"""Splits a cell into top-level statements, each with the names that it binds and uses."""

import ast
import re
import symtable
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

BLANK = 'raise NotImplementedError("your code here")'
_BLANK_TREE = ast.dump(ast.parse(BLANK).body[0])
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_UNCONDITIONAL = (*_DEFINITIONS, ast.Import, ast.ImportFrom, ast.Assign, ast.AnnAssign)
_PYTHON_CELL_MAGIC = re.compile(r"\A(\s*)%%(time|timeit|capture|prun)\b.*")


@dataclass(frozen=True)
class Statement:
    text: str
    line: int
    binds: frozenset[str]
    changes: frozenset[str]  # may alter these objects in place, or may leave these names unbound
    uses_now: frozenset[str]
    uses_later: frozenset[str]  # from inside a function
    is_import: bool
    blank_line: int | None


@lru_cache(maxsize=4096)
def statements(source: str) -> tuple[Statement, ...] | SyntaxError:
    try:
        with warnings.catch_warnings(action="ignore"):
            source, tree = _parse(source.replace("\r\n", "\n").replace("\r", "\n"))
            lines = source.split("\n")
            return tuple(s for node in tree.body for s in _describe(node, lines))
    except SyntaxError as error:
        return error
    except (ValueError, RecursionError, MemoryError) as error:
        return SyntaxError(str(error) or "nested too deeply")


def _parse(source: str) -> tuple[str, ast.Module]:
    source = _PYTHON_CELL_MAGIC.sub(r"\1", source)
    try:
        return source, ast.parse(source)
    except SyntaxError:
        from IPython.core.inputtransformer2 import TransformerManager

        dropped = len(source) - len(source.lstrip("\n"))
        source = "\n" * dropped + TransformerManager().transform_cell(source)
        return source, ast.parse(source)


def _describe(node: ast.stmt, lines: list[str]) -> Iterator[Statement]:
    if isinstance(node, ast.Import | ast.ImportFrom):
        yield from _imports(node)
        return
    if isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'":
        return
    first = min([node.lineno, *(d.lineno for d in getattr(node, "decorator_list", []))])
    own = [line.encode() for line in lines[first - 1 : node.end_lineno]]
    own[-1] = own[-1][: node.end_col_offset]
    own[0] = own[0][node.col_offset :]
    text = b"\n".join(own).decode()
    try:
        table = symtable.symtable(text, "cell", "exec")
    except SyntaxError as error:
        error.lineno = (error.lineno or 1) + first - 1
        raise
    symbols = table.get_symbols()
    bound = {s.get_name() for s in symbols if s.is_assigned() or s.is_imported()}
    binds = bound if isinstance(node, _UNCONDITIONAL) else set()
    uses_now = {s.get_name() for s in symbols if s.is_referenced()}
    nested = set(_globals_below(table))
    is_function = isinstance(node, _DEFINITIONS)
    yield Statement(
        text,
        first,
        frozenset(binds),
        frozenset(bound - binds | (set() if is_function else set(_altered(node)))),
        frozenset(uses_now if is_function else uses_now | nested),
        frozenset(nested),
        is_import=False,
        blank_line=_blank_line(node),
    )


def _imports(node: ast.Import | ast.ImportFrom) -> Iterator[Statement]:
    """One statement per name, so that an answer imports only what it uses."""
    for alias in node.names:
        single = (
            ast.Import([alias])
            if isinstance(node, ast.Import)
            else ast.ImportFrom(node.module, [alias], node.level)
        )
        name = frozenset([alias.asname or alias.name.split(".")[0]])
        none: frozenset[str] = frozenset()
        adds_to = name if alias.name == "*" or "." in alias.name and not alias.asname else none
        yield Statement(
            ast.unparse(single), node.lineno, name - adds_to, adds_to, none, none, True, None
        )


def _globals_below(table: symtable.SymbolTable) -> Iterator[str]:
    for child in table.get_children():
        yield from (s.get_name() for s in child.get_symbols() if s.is_global())
        yield from _globals_below(child)


def _altered(node: ast.AST) -> Iterator[str]:
    """Names in `name[i] = ...`, `name.field = ...` and a bare `name.method(...)`."""
    for inner in ast.walk(node):
        target: ast.expr | None = None
        if isinstance(inner, ast.Subscript | ast.Attribute) and isinstance(inner.ctx, ast.Store):
            target = inner.value
        elif isinstance(inner, ast.Expr) and isinstance(inner.value, ast.Call):
            called = inner.value.func
            target = called.value if isinstance(called, ast.Attribute) else None
        while isinstance(target, ast.Subscript | ast.Attribute):
            target = target.value
        if isinstance(target, ast.Name):
            yield target.id


def _blank_line(node: ast.AST) -> int | None:
    """The first blank that can be reached: one left behind a `return` does not count."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Return):
            break
        if isinstance(child, ast.Raise) and ast.dump(child) == _BLANK_TREE:
            return child.lineno
        if isinstance(child, ast.stmt) and (line := _blank_line(child)):
            return line
    return None
