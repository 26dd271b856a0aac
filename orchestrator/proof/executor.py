"""Run the check on a git tree, in a clean checkout."""

from collections.abc import Callable, Collection
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, Self

from orchestrator.checks.findings import Observation
from orchestrator.checks.flakes import get_failed_tests
from orchestrator.proof.run_cache import RunCache
from orchestrator.state import test_names
from orchestrator.state.model import LoopState
from orchestrator.system.git.repo import Repo
from orchestrator.system.relocation import Relocation
from orchestrator.workspace.inventory import UntrackedFiles
from orchestrator.workspace.temporary_checkout import TemporaryCheckout, open_temporary_checkout


@dataclass(frozen=True)
class BaseResults:
    """What is already known about the check on the base tree."""

    check_passed: bool
    passed_tests: frozenset[str] = frozenset()
    failed_tests: frozenset[str] = frozenset()
    excused_tests: frozenset[str] = frozenset()  # Failed tests that `--allow-failing` lets keep failing.
    flaky_tests: frozenset[str] = frozenset()  # Seen to both pass and fail on the same code.
    has_tests: bool = False  # Whether the check reported any test.

    @classmethod
    def from_observation(cls, observation: Observation) -> Self:
        """Summarize `observation`, a run of the check on the base tree."""
        failed_tests = frozenset(get_failed_tests(observation))
        return cls(
            check_passed=not observation.findings,
            passed_tests=frozenset(observation.tests or ()) - failed_tests,
            failed_tests=failed_tests,
            has_tests=bool(observation.tests),
        )

    @classmethod
    def from_state(cls, state: LoopState) -> Self:
        """Read the results that a loop recorded when it was armed, and the flaky tests that it has seen since."""
        return cls(
            check_passed=state.armed_record.passed,
            passed_tests=frozenset(state.passed_at_start),
            failed_tests=frozenset(state.failing_at_start),
            excused_tests=frozenset(state.excused_tests),
            flaky_tests=state.flaky_tests,
            has_tests=bool(test_names.decode_names(state.encoded_tests)),
        )


@dataclass(frozen=True)
class CheckTarget:
    """A checkout, other than the loop's own, that is ready for the check to run in."""

    label: str  # Completes "the check ...", as in "on a fresh checkout". It also names the log file.
    relocation: Relocation
    skipped_tests: frozenset[str] = frozenset()  # The runner may omit these.
    is_temporary: bool = True  # False for a checkout of the user's.
    needs_setup: bool = False  # It lacks build output or packages that the setup command may provide.


CheckFunction = Callable[[CheckTarget], Observation]


class CheckExecutor(Protocol):
    """The analyzers' only way to run the check."""

    @property
    def base_results(self) -> BaseResults: ...

    @property
    def untracked_files(self) -> UntrackedFiles:
        """The files outside git that a run can be given."""

    def run_check(
        self,
        tree: str,
        label: str,
        *,
        extra_files: Collection[str] = (),
        skipped_tests: Collection[str] = (),
        use_cache: bool = True,
    ) -> Observation:
        """Run the check in a clean checkout of `tree`, with the dependencies and the user's ignored files.

        `extra_files` are further untracked files to copy in. `skipped_tests` need not run. With `use_cache`, an
        earlier run of `tree` is reused. `label` describes the run to the user.
        """


class CleanCheckoutExecutor(ExitStack):
    """Runs `check` in one temporary checkout of `repo`, called `name`. It is created on first use, removed on exit.

    `load_base_results` and `list_untracked_files` are called at most once, and only if their result is needed.
    """

    def __init__(
        self,
        repo: Repo,
        name: str,
        check: CheckFunction,
        load_base_results: Callable[[], BaseResults],
        list_untracked_files: Callable[[], UntrackedFiles] = UntrackedFiles,
        cache: RunCache | None = None,
    ) -> None:
        super().__init__()
        self._repo = repo
        self._name = name
        self._check = check
        self._load_base_results = load_base_results
        self._list_untracked_files = list_untracked_files
        self._cache = cache or RunCache()

    @cached_property
    def base_results(self) -> BaseResults:
        return self._load_base_results()

    @cached_property
    def untracked_files(self) -> UntrackedFiles:
        return self._list_untracked_files()

    def run_check(
        self,
        tree: str,
        label: str,
        *,
        extra_files: Collection[str] = (),
        skipped_tests: Collection[str] = (),
        use_cache: bool = True,
    ) -> Observation:
        is_cacheable = use_cache and not extra_files
        if is_cacheable and (cached_run := self._cache.get_run(tree, skipped_tests)):
            return cached_run
        self._checkout.checkout_tree(tree, extra_files)
        relocation, inputs = self._checkout.relocation, self.untracked_files
        observation = self._check(
            CheckTarget(label, relocation, frozenset(skipped_tests), needs_setup=inputs.needs_setup)
        )
        observation = replace(observation, stale_inputs=inputs.describe_stale_inputs(relocation.root))
        if is_cacheable:
            self._cache.add_run(tree, skipped_tests, observation)
        return observation

    @cached_property
    def _checkout(self) -> TemporaryCheckout:
        return self.enter_context(open_temporary_checkout(self._repo, self._name, self.untracked_files))
