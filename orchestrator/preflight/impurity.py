"""Find where Python code reads the clock, draws a random value or uses the network outside a decider."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase

_PATTERNS_BY_IMPURITY = {
    "reads the clock": (
        *("time.time", "time.time_ns", "time.monotonic*", "time.perf_counter*", "time.process_time*"),
        *("time.clock_gettime*", "datetime.datetime.now", "datetime.datetime.utcnow", "datetime.date*.today"),
    ),
    "is random": ("random.*", "secrets.token_*", "secrets.choice", "secrets.rand*", "os.urandom", "numpy.random.*"),
    "makes a new uuid": ("uuid.uuid[14678]",),
    "uses the network": (
        *("socket.socket", "socket.create_*", "socket.get*", "urllib.request.urlopen", "urllib.request.urlretrieve"),
        *("http.client.*Connection", "smtplib.SMTP*", "ftplib.FTP*", "asyncio.open_connection", "urllib3.*Manager"),
        *(f"{client}.{verb}" for client in ("requests", "httpx") for verb in ("get", "post", "put", "patch", "delete")),
        *("requests.head", "requests.request", "requests.Session", "httpx.request", "httpx.stream", "httpx.*Client"),
        *("aiohttp.ClientSession", "aiohttp.request", "anthropic.*Anthropic", "openai.*OpenAI"),
    ),
}
# With fewer arguments than this, each of these functions reads the clock.
_MIN_PURE_ARGUMENT_COUNTS = {
    "time.localtime": 1,
    "time.gmtime": 1,
    "time.ctime": 1,
    "time.asctime": 1,
    "time.strftime": 2,
}
_SEEDABLE = {
    "random.Random",
    "random.seed",
    "numpy.random.default_rng",
    "numpy.random.RandomState",
    "numpy.random.seed",
}
_DYNAMIC_CALLS = {"eval", "exec", "__import__", "importlib.import_module"}

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


@dataclass(frozen=True)
class ImpureUse:
    line: int
    name: str
    impurity: str | None  # A key of `_PATTERNS_BY_IMPURITY`, or None if the callee cannot be determined statically.


def find_impure_uses(tree: ast.Module) -> list[ImpureUse]:
    return sorted(_ModuleAnalyzer(tree).iterate_impure_uses(), key=lambda use: use.line)


def _classify_impurity(name: str, call: ast.Call | None) -> str | None:
    argument_count = len(call.args) + len(call.keywords) if call else 0
    if name in _SEEDABLE and (argument_count or call is None):
        return None
    if call and argument_count < _MIN_PURE_ARGUMENT_COUNTS.get(name, 0):
        return "reads the clock"
    for impurity, patterns in _PATTERNS_BY_IMPURITY.items():
        if any(fnmatchcase(name, pattern) for pattern in patterns):
            return impurity
    return None


class _ModuleAnalyzer:
    def __init__(self, tree: ast.Module) -> None:
        self._tree = tree
        self._parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
        # For each scope, maps a name to the imported name or the expression that it is bound to, or to None if unknown.
        self._bindings: dict[ast.AST, dict[str, str | ast.expr | None]] = defaultdict(dict)
        self._references: dict[str, list[ast.expr]] = defaultdict(list)
        for node in self._parents:
            self._index_node(node)

    def iterate_impure_uses(self) -> Iterator[ImpureUse]:
        for node, parent in self._parents.items():
            if isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
                yield ImpureUse(node.lineno, f"from {node.module or '.'} import *", None)
            if not isinstance(node, ast.Name | ast.Attribute) or not isinstance(parent, ast.Call | ast.keyword):
                continue
            name = self._resolve_name(node) or ""
            call = parent if isinstance(parent, ast.Call) and parent.func is node else None
            impurity = _classify_impurity(name, call)
            if (impurity or name in _DYNAMIC_CALLS) and not self._is_inside_decider(node, frozenset()):
                yield ImpureUse(node.lineno, name, impurity)

    def _index_node(self, node: ast.AST) -> None:
        bindings = self._bindings[next(self._iterate_scopes(node))]
        match node:
            case ast.Import(names):
                for alias in names:
                    package = alias.name.partition(".")[0]
                    bindings[alias.asname or package] = alias.name if alias.asname else package
            case ast.ImportFrom(module, names, level):
                for alias in names:
                    bindings[alias.asname or alias.name] = None if level else f"{module}.{alias.name}"
            case ast.Assign([ast.Name(name)], ast.Name() | ast.Attribute() as value):
                bindings[name] = value
            case ast.Name(name, ast.Store()) | ast.arg(name) | ast.FunctionDef(name) | ast.ClassDef(name):
                bindings.setdefault(name, None)
            case ast.Name(name, ast.Load()) | ast.Attribute(_, name, ast.Load()):
                self._references[name].append(node)

    def _iterate_scopes(self, node: ast.AST) -> Iterator[ast.AST]:
        """Yield the scopes that enclose `node`, innermost first. A class's scope is visible only from its own body."""
        is_innermost = True
        while node is not self._tree:
            node = self._parents[node]
            if isinstance(node, FunctionNode | ast.Module) or (is_innermost and isinstance(node, ast.ClassDef)):
                is_innermost = False
                yield node

    def _resolve_name(self, node: ast.expr, seen: frozenset[ast.expr] = frozenset()) -> str | None:
        """Return the fully qualified name that `node` refers to, following imports and aliases."""
        if isinstance(node, ast.Attribute):
            owner = self._resolve_name(node.value, seen)
            return owner and f"{owner}.{node.attr}"
        if not isinstance(node, ast.Name) or node in seen:
            return None
        for scope in self._iterate_scopes(node):
            if node.id in self._bindings[scope]:
                binding = self._bindings[scope][node.id]
                if isinstance(binding, ast.expr):
                    return self._resolve_name(binding, seen | {node})
                return binding
        return node.id

    def _is_inside_decider(self, node: ast.AST, seen: frozenset[ast.AST]) -> bool:
        """Return whether `node` runs only as a decider or from one.

        The other arguments of `decide` are evaluated on replay.
        """
        if self._is_decider(node):
            return True
        for scope in self._iterate_scopes(node):
            if scope in seen or self._is_decider(scope):
                return True
            if isinstance(scope, ast.FunctionDef | ast.AsyncFunctionDef):
                references = [
                    reference
                    for reference in self._references[scope.name]
                    if scope not in self._iterate_scopes(reference)
                ]
                if references and all(self._is_inside_decider(reference, seen | {scope}) for reference in references):
                    return True
        return False

    def _is_decider(self, node: ast.AST) -> bool:
        match self._parents.get(node):
            case ast.keyword("decider"):
                return True
            case ast.Call(ast.Attribute(_, "decide"), [_, _, decider]):
                return decider is node
            case ast.Call(function, [first_argument, *_]) as call if first_argument is node:
                return self._resolve_name(function) == "functools.partial" and self._is_decider(call)
            case ast.Assign([ast.Name(name)], ast.Lambda()):
                return bool(self._references[name]) and all(map(self._is_decider, self._references[name]))
        return False
