"""A `CheckExecutor` that returns scripted results, so that the rules of proof can be tested with no test runner."""

from dataclasses import dataclass, field

from orchestrator.checks.findings import Finding, Observation
from orchestrator.checks.reporters import protocol
from orchestrator.proof.change_set import build_change_set
from orchestrator.proof.executor import BaseResults
from orchestrator.system.git.repo import Repo
from orchestrator.workspace.inventory import UntrackedFiles

SOURCE_FILE = "calc.py"
TEST_FILE = "test_calc.py"
BASE, HEAD = "# base\n", "# head\n"


def build_run(**outcomes):
    """Return an observation with one result for each keyword, as in `build_run(test_add="failed")`."""
    results = tuple(protocol.TestResult(name, outcome, file=TEST_FILE) for name, outcome in outcomes.items())
    findings = tuple(Finding(f"{name}: failed", test=name) for name in outcomes if outcomes[name] == "failed")
    return Observation(findings, tests=tuple(outcomes), results=results)


def commit_change_set(project, changed_paths, **options):
    """Commit a base and then a head in which `changed_paths` differ, and return their `ChangeSet`."""
    project.commit({SOURCE_FILE: BASE, TEST_FILE: BASE, "pytest.ini": BASE})
    project.commit(dict.fromkeys(changed_paths, HEAD))
    base_tree, head_tree = (project.git("rev-parse", f"{revision}^{{tree}}") for revision in ("HEAD~", "HEAD"))
    return build_change_set(Repo.discover(project.root), base_tree, head_tree, ["pytest"], **options)


@dataclass
class FakeExecutor:
    """An executor that looks up each result in `runs`. The key is the tuple of paths that have their head version.

    A list in `runs` gives the cached result, and then those of the reruns that bypass the cache. The key "extra files"
    is for a run with `extra_files`.
    """

    repo: Repo
    runs: dict
    base_results: BaseResults
    untracked_files: UntrackedFiles = field(default_factory=UntrackedFiles)
    skipped_tests: set = field(default_factory=set)
    run_count: int = 0

    def run_check(self, tree, label, *, extra_files=(), skipped_tests=(), use_cache=True):
        self.run_count += 1
        self.skipped_tests.update(skipped_tests)
        paths = (SOURCE_FILE, TEST_FILE, "pytest.ini")
        head_paths = tuple(path for path in paths if self.repo.read_committed_file(tree, path) == HEAD.encode())
        run = self.runs["extra files" if extra_files else head_paths]
        if not isinstance(run, list):
            return run
        return run[0] if use_cache else run.pop(1)
