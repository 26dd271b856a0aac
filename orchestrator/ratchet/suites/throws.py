"""Guards for expected exceptions. Each statement that can throw the expected exception guards the expectation.

These guards are keyed by kind, so only their count matters. A changed statement is reported separately.
"""

import re
from collections import Counter
from typing import NamedTuple

from orchestrator.ratchet.suites import syntax
from orchestrator.ratchet.suites.bindings import BindingEvaluator
from orchestrator.ratchet.suites.expressions import ThrowSite, summarize_node
from orchestrator.ratchet.suites.model import MAX_DISTINCT_GUARDS, Guard, Role

_THROW = r"(raise|throw|panic)\b(?!\s+(new\s+)?AssertionError)"
_THROW_ASSERTION_NAME = r"expect|(assert)?[rR]aises\w*|throws(Async)?|rejects|Panics\w*|catch_unwind"
_THROW_EXPECTATION = r"(?i)throw|rejects|raises|panics|catch_unwind"
_CATCHES_ASSERTIONS = r"[^:]*\b(AssertionError|(Base)?Exception)\b"


class Position(NamedTuple):
    """The evaluator's progress at the start of a block."""

    statement_count: int
    throw_site_count: int
    depth: int


class ExceptionEvaluator(BindingEvaluator):
    """Adds the tracking of statements that can throw to the evaluator."""

    def get_position(self) -> Position:
        return Position(len(self.statements), len(self.throw_sites), len(self.guards))

    def record_throw_site(self, role: Role) -> None:
        line, text = summarize_node(self.current_node)
        kind = _classify_throw_site(role, text)
        guard = Guard(hash(("risk", kind)), "exception-supplied", line, text)
        self.throw_sites.append(ThrowSite(kind, len(self.guards), guard))

    def guard_raises_block(self, start: Position) -> None:
        """Guard the block from `start`, which is the body of a construct such as `with pytest.raises(...)`."""
        kinds = ["step", "throw"]
        if re.match(_CATCHES_ASSERTIONS, syntax.get_text(self.current_node)):
            kinds.append("check")
        self._guard_with_throw_sites(start, *kinds)

    def guard_callback(self, start: Position) -> None:
        if self._must_callback_throw():
            self._guard_with_throw_sites(start, "step", "throw")
        else:
            self.guard_try_block(start)

    def guard_try_block(self, start: Position) -> None:
        """Guard the nested body from `start`, whose exceptions may be caught.

        A conditional throw acts as an assertion, so it adds no guard.
        """
        sites = self.throw_sites[start.throw_site_count :]
        unconditional = [site.guard for site in sites if site.kind == "throw" and site.depth == start.depth + 1]
        self._add_guards(start, unconditional)

    def guard_function_body(self) -> None:
        """Guard a function that expects a panic anywhere: Rust's `#[should_panic]` or Go's deferred `recover`."""
        start = Position(0, 0, len(self.guards) - 1)
        if any(
            statement.role is Role.ASSERTION and statement.text.startswith("#[should_panic")
            for statement in self.statements
        ):
            self._guard_with_throw_sites(start, "step", "throw", "check")
        elif any(statement.role is Role.SWALLOW for statement in self.statements):
            self.guard_try_block(start)

    def _must_callback_throw(self) -> bool:
        if not re.fullmatch(_THROW_ASSERTION_NAME, self.enclosing_callee):
            return False
        code = syntax.get_text(self.current_node)
        return bool(re.search(_THROW_EXPECTATION, code)) and not re.search(r"\.not\b|\.resolves\b", code)

    def _guard_with_throw_sites(self, start: Position, *kinds: str) -> None:
        sites = self.throw_sites[start.throw_site_count :]
        self._add_guards(start, [site.guard for site in sites if site.kind in kinds])

    def _add_guards(self, start: Position, guards: list[Guard]) -> None:
        if not guards:
            return
        guards = _merge_excess_guards(guards)
        for index, statement in enumerate(self.statements[start.statement_count :], start.statement_count):
            if statement.role in (Role.ASSERTION, Role.STEP):
                self.statements[index] = statement._replace(guards=(*statement.guards, *guards))


def _merge_excess_guards(guards: list[Guard]) -> list[Guard]:
    """Replace the `guards` beyond `MAX_DISTINCT_GUARDS` with one for each key, which hashes their count."""
    distinct_guards, excess_guards = guards[:MAX_DISTINCT_GUARDS], guards[MAX_DISTINCT_GUARDS:]
    counts = Counter(guard.key for guard in excess_guards)
    last_guards = {guard.key: guard for guard in excess_guards}
    return distinct_guards + [guard._replace(key=hash((key, counts[key]))) for key, guard in last_guards.items()]


def _classify_throw_site(role: Role, text: str) -> str:
    if role is Role.STEP:
        return "step"
    if role is Role.FAILURE and re.match(_THROW, text):
        return "throw"
    return "check"
