"""Detect an edit to a Python test file that can change the result of a test in another file."""

import ast

_IMPORTS = (ast.Import, ast.ImportFrom)
_DECLARATIONS = (*_IMPORTS, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def adds_shared_state_write(before: bytes | None, after: bytes | None) -> bool:
    """Return whether the source `after` has a write to shared state that `before` lacks, or cannot be parsed."""
    try:
        return not _list_shared_state_writes(after or b"") <= _list_shared_state_writes(before or b"")
    except (SyntaxError, ValueError, RecursionError):
        return True


def _list_shared_state_writes(source: bytes) -> set[str]:
    """Return the statements that run on import, and the assignments to imported objects. Constants are exempt."""
    module = ast.parse(source)
    nodes = list(ast.walk(module))
    imported_names = {
        (alias.asname or alias.name).partition(".")[0]
        for node in nodes
        if isinstance(node, _IMPORTS)
        for alias in node.names
    }
    writes = {ast.dump(statement) for statement in module.body if _has_import_time_effect(statement)}
    for node in nodes:
        if isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign | ast.Delete):
            if not imported_names.isdisjoint(_list_mutated_names(node)):
                writes.add(ast.dump(node))
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in ("setattr", "delattr"):
            writes.add(ast.dump(node))
    return writes


def _has_import_time_effect(statement: ast.stmt) -> bool:
    if isinstance(statement, _DECLARATIONS):
        return False
    if isinstance(statement, ast.If) and ast.unparse(statement.test) == "__name__ == '__main__'":
        return False
    return any(isinstance(node, ast.Call) for node in ast.walk(statement))


def _list_mutated_names(statement: ast.stmt) -> set[str]:
    """Return the names in the attribute and subscript targets of `statement`."""
    return {
        node.id
        for target in ast.walk(statement)
        if isinstance(target, ast.Attribute | ast.Subscript) and not isinstance(target.ctx, ast.Load)
        for node in ast.walk(target.value)
        if isinstance(node, ast.Name)
    }
