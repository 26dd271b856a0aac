"""Symbolic execution of a function body into test statements, each with the guards that can disable it."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import starmap

from tree_sitter import Node

from orchestrator.ratchet.suites.expressions import EMPTY_VALUE, EarlyExit, get_last_name, match_roles, summarize_node
from orchestrator.ratchet.suites.model import MAX_DISTINCT_GUARDS, Guard, Role, TestStatement, Value
from orchestrator.ratchet.suites.scope import Scope
from orchestrator.ratchet.suites.terms import (
    Bind,
    Block,
    Branch,
    Exit,
    Function,
    Group,
    Loop,
    Name,
    Signal,
    Syntax,
    SyntaxList,
    Term,
    Try,
    With,
)
from orchestrator.ratchet.suites.throws import ExceptionEvaluator
from orchestrator.system.cancellation_points import poll_cancellation

_FUNCTION_VALUE = Value(hash("function"))
_SWALLOW_KEY = hash("swallow")
_UNCONDITIONAL_EXIT_KEY = hash(("early-exit",))  # The key of the guard of an exit that has no enclosing guard.
_CONTROL_TERMS = (Block, Branch, Loop, Try, With, Group, Signal, Exit, Bind, Function)


class Interpreter(ExceptionEvaluator):
    """Adds control flow and function definitions to the evaluator."""

    is_in_test = False  # Every call in a test is required. A call in a helper is required only if it asserts.

    def run_statement(self, code: Syntax) -> Value:
        """Evaluate `code` as one statement."""
        poll_cancellation()
        saved_state = self.current_node, self.has_asserted, self.locals_read
        if isinstance(code, Node):
            self.current_node = code
        self.has_asserted, self.locals_read = False, {}
        term = self.lower_node(code)
        value = self.evaluate_node(term) if self.is_within_depth_limit() else self.evaluate_node(code)
        if term is not None and not isinstance(term, _CONTROL_TERMS):
            self._emit_expression(value, is_standalone=True)
        self.current_node, self.has_asserted, self.locals_read = saved_state
        return value

    def evaluate_term(self, term: Term) -> Value:
        match term:
            case Block(statements, is_scoped):
                if not is_scoped:
                    return self._run_statements(statements)
                with self._enter_scope():
                    return self._run_statements(statements)
            case Bind():
                return self.evaluate_assignment(term)
            case Branch():
                return self._evaluate_branch(term)
            case Loop():
                return self._evaluate_loop(term)
            case Try():
                self._evaluate_try(term)
            case With():
                self._evaluate_with(term)
            case Exit():
                return self._evaluate_exit(term)
            case Signal(Role.WRAPPER, subject):
                self.apply_marks([subject])
            case Signal(role, subject, display_text):
                self._emit_signal(role, self.evaluate_node(subject))
                if display_text:
                    self.statements[-1] = self.statements[-1]._replace(text=display_text)
            case Function():
                return self.evaluate_function(term)
            case Group():
                return self.evaluate_group(term)
            case _:
                return super().evaluate_term(term)
        return EMPTY_VALUE

    def evaluate_assignment(self, term: Bind) -> Value:
        value = self.evaluate_node(term.value)
        shape = self.bind_pattern(term.target, value, is_declaration=term.is_declaration)
        bound_value = value._replace(key=hash((shape, value.key)))
        if self.has_asserted or value.name.endswith(")"):
            self._emit_expression(value)
        if not term.is_declaration and self.is_in_test and not isinstance(self.lower_node(term.target), Name):
            self.emit_statement(Role.STEP, bound_value.key)
        return bound_value

    def evaluate_function(self, function: Function) -> Value:
        """Evaluate a nested `function`. Its body adds to the statements of the enclosing function."""
        saved_state = self.exits, self.is_in_test, self.enclosing_callee
        self.apply_marks(function.marks)
        guard = self._make_guard("assertion-guarded", "function", self.enclosing_callee)
        self.is_in_test, self.enclosing_callee = self.is_in_test or function.kind == "test", ""
        start = self.get_position()
        with self._enter_scope(guard, only_literals=True):
            self.bind_parameters(function.parameters)
            result = self.run_statement(function.body)
        self.exits, self.is_in_test, self.enclosing_callee = saved_state
        self.guard_callback(start)
        if function.name and function.kind == "helper":
            self.scope.values[function.name] = _FUNCTION_VALUE._replace(name=function.name)
        if function.kind == "hook":
            keys = [(statement.key, *statement.guard_keys) for statement in self.statements[start.statement_count :]]
            del self.statements[start.statement_count :]
            return Value(hash((result.key, *keys)))
        if isinstance(self.lower_node(function.body), Block) or self._has_assertion_since(start.statement_count):
            return _FUNCTION_VALUE
        return Value(hash(("function", result.key)))

    def evaluate_group(self, group: Group) -> Value:
        self.apply_marks(group.marks)
        with self._enter_scope(only_literals=True):
            self.run_statement(group.body)
        return EMPTY_VALUE

    def _run_statements(self, statements: SyntaxList) -> Value:
        values, limit = [], len(self.exits) + MAX_DISTINCT_GUARDS
        for statement in statements:
            values.append(self.run_statement(statement))
            if len(self.exits) > limit:
                self.exits = self.exits[:limit] + _merge_exits(self.exits[limit:])
        return self.combine_values("block", values)

    def _emit_expression(self, value: Value, *, is_standalone: bool = False) -> None:
        call_roles = match_roles(self.context.language.call_roles, value.name.removesuffix("()")) if value.name else ()
        if is_standalone and Role.FAILURE in call_roles:
            self._emit_signal(Role.FAILURE, EMPTY_VALUE)
        elif self.has_asserted:
            self._emit_signal(Role.ASSERTION, value)
        elif Role.NOISE not in call_roles and Role.SKIP not in call_roles:
            self.record_throw_site(Role.STEP)
            if not value.is_literal:
                role = Role.STEP if self.is_in_test else Role.CALL
                self.emit_statement(role, value.key, get_last_name(value.name))

    def _emit_signal(self, role: Role, subject: Value) -> None:
        if role in (Role.ASSERTION, Role.FAILURE):
            self.record_throw_site(role)
        if role is Role.ASSERTION:
            # Two results of the same call are distinct values: `assert a == b` differs from `assert a == a`.
            duplicate_count = len(self.locals_read) - len(set(self.locals_read.values()))
            self.emit_statement(role, hash((subject.key, duplicate_count)))
        elif role is Role.FAILURE and self.guards:
            condition = self.guards[-1]
            self.emit_statement(role, condition.key)
            self.statements[-1] = self.statements[-1]._replace(line=condition.line, text=condition.text)
        else:
            self.emit_statement(role, subject.key, get_last_name(subject.name))

    def _evaluate_branch(self, branch: Branch) -> Value:
        with self._enter_scope():
            start = len(self.statements)
            condition = self.evaluate_node(branch.condition)
            if self.has_asserted:
                self._emit_signal(Role.ASSERTION, condition)
            # The code after `if not check(): return` is skipped only if the test has already failed.
            exits, has_failed = self.exits, self.has_asserted
            then = self._run_guarded(self._make_guard("assertion-guarded", condition.key), branch.then)
            has_failed |= self._has_unconditional_failure(start)
            if has_failed:
                self.exits = exits
            is_chained = has_failed and isinstance(self.lower_node(branch.otherwise), Branch)
            guard = None if is_chained else self._make_guard("assertion-guarded", "not", condition.key)
            otherwise = self._run_guarded(guard, branch.otherwise)
        return self.combine_values("if", [condition, then, otherwise])

    def _evaluate_loop(self, loop: Loop) -> Value:
        with self._enter_scope():
            iterable = self.evaluate_node(loop.iterable)
            self.add_cases(iterable)
            source = "table" if iterable.rows else iterable.key
            with self._enter_scope(self._make_guard("assertion-guarded", "loop", source)):
                item = Value(hash(("item", source, len(self.guards))))
                self.bind_pattern(loop.target, item, is_declaration=True)
                body = self.run_statement(loop.body)
        self.exits = tuple(early_exit for early_exit in self.exits if early_exit.target != "loop")
        return Value(hash((source, body.key)))

    def _evaluate_try(self, block: Try) -> None:
        """Evaluate the handlers of `block` first: one that does not fail swallows the failures of the body."""
        exits, is_swallowing = self.exits, False
        for handler in block.handlers:
            start = len(self.statements)
            self._run_guarded(self._make_guard("assertion-guarded", "handler"), handler)
            is_swallowing |= not self._has_unconditional_failure(start)
        handler_exits, self.exits = self.exits[len(exits) :], exits
        body_start = self.get_position()
        guard = self._make_guard("failure-swallowed", _SWALLOW_KEY) if is_swallowing else None
        with self._enter_scope(guard, is_unconditional=True):
            if is_swallowing:
                self.emit_statement(Role.WRAPPER, _SWALLOW_KEY)
            self.run_statement(block.body)
        if is_swallowing:
            self.guard_try_block(body_start)
        self.exits += handler_exits
        for part in block.final_blocks:
            self.run_statement(part)

    def _evaluate_with(self, block: With) -> None:
        context = self.evaluate_node(block.context)
        self.bind_pattern(block.target, context, is_declaration=False)
        name = get_last_name(context.name)
        self.emit_statement(Role.WRAPPER, hash(name), name)
        is_swallowing = Role.SWALLOW in match_roles(self.context.language.mark_roles, context.name)
        is_expected_exception = is_swallowing and self.has_asserted
        start = self.get_position()
        if self.has_asserted or not is_swallowing:
            self._emit_expression(context)
        start = start._replace(throw_site_count=len(self.throw_sites))
        guard = self._make_guard("failure-swallowed", context.key) if is_swallowing else None
        with self._enter_scope(guard, is_unconditional=True):
            self.run_statement(block.body)
        if is_expected_exception:
            self.guard_raises_block(start)

    def _evaluate_exit(self, term: Exit) -> Value:
        value = self.evaluate_node(term.value)
        if self.has_asserted or self.is_in_test:
            if term.value is not None and (self.has_asserted or self.guards or not value.is_literal):
                self._emit_expression(value._replace(is_literal=False))
        elif term.value is not None and term.target != "block":
            self._emit_return(value)
        if term.target == "nothing" and any(guard.kind == "failure-swallowed" for guard in self.guards):
            self.emit_statement(Role.SWALLOW, _SWALLOW_KEY)  # This context manager suppresses its callers' exceptions.
        if term.target != "nothing":
            conditions = [guard.key for guard in self.guards]
            self.exits += (EarlyExit(term.target, self._make_guard("early-exit", *conditions)),)
        return value

    def _emit_return(self, value: Value) -> None:
        """Emit a helper's return `value`. Literal data must be preserved, but a computation may change."""
        if value.rows:
            self.statements += [row._replace(role=Role.RETURN_VALUE) for row in value.rows]
        elif not any(early_exit.guard.key == _UNCONDITIONAL_EXIT_KEY for early_exit in self.exits):
            key = value.key if value.is_literal else 0
            self.statements.append(TestStatement(Role.RETURN_VALUE, key, (), *summarize_node(self.current_node)))
        self._emit_expression(value)

    def _run_guarded(self, guard: Guard | None, body: Syntax) -> Value:
        with self._enter_scope(guard):
            return self.run_statement(body)

    @contextmanager
    def _enter_scope(
        self, guard: Guard | None = None, *, only_literals: bool = False, is_unconditional: bool = False
    ) -> Iterator[None]:
        scope, guards, exit_count = self.scope, self.guards, len(self.exits)
        self.scope = Scope(scope)
        if guard:
            self.guards = (*guards, guard)
        yield
        condition = guard.key if guard and not is_unconditional else None
        self.scope.merge_into_parent(condition=condition, only_literals=only_literals)
        self.scope, self.guards = scope, guards
        if guard:
            pending_exits = tuple(early_exit for early_exit in self.exits[exit_count:] if early_exit.target != "block")
            self.exits = self.exits[:exit_count] + pending_exits

    def _make_guard(self, kind: str, *key: object) -> Guard:
        line, text = summarize_node(self.current_node)
        return Guard(hash((kind, *key)), kind, line, text)

    def _has_assertion_since(self, start: int) -> bool:
        return any(statement.role in (Role.ASSERTION, Role.FAILURE) for statement in self.statements[start:])

    def _has_unconditional_failure(self, start: int) -> bool:
        """Return whether the branch whose statements begin at `start` fails whenever it is taken."""
        depth = len(self.guards) + 1
        return any(
            statement.role is Role.FAILURE and _get_nesting_depth(statement) == depth
            for statement in self.statements[start:]
        )


def _merge_exits(exits: tuple[EarlyExit, ...]) -> tuple[EarlyExit, ...]:
    """Merge `exits` into one for each target. An unconditional exit stays separate, to preserve its key."""
    merged: dict[str, Guard] = {}
    unconditional = {
        early_exit.target: early_exit for early_exit in exits if early_exit.guard.key == _UNCONDITIONAL_EXIT_KEY
    }
    for target, guard in exits:
        if guard.key != _UNCONDITIONAL_EXIT_KEY:
            previous = merged.get(target)
            merged[target] = guard._replace(key=hash((previous.key, guard.key))) if previous else guard
    return (*starmap(EarlyExit, merged.items()), *unconditional.values())


def _get_nesting_depth(statement: TestStatement) -> int:
    return sum(guard.kind != "early-exit" for guard in statement.guards)
