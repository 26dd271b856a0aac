"""Read the JUnit reports that Maven and Gradle write by default, if they changed during the run."""

import os
import shutil
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from orchestrator.checks.reporters.junit import ReportWatcher, convert_case, parse_cases, parse_timestamp
from orchestrator.checks.reporters.protocol import UNKNOWN_SUITE_NAME, CheckRun, Reporter, TestResult
from orchestrator.system.git.command import Git, GitError

if TYPE_CHECKING:
    from junitparser import TestCase

_GRADLE_FILES = ("settings.gradle", "settings.gradle.kts", "build.gradle", "build.gradle.kts")
_FIXTURE_DIRECTORIES = frozenset({"resources", "fixtures", "testdata", "node_modules", "target"})
_CACHED_RESULT_MESSAGE = "Gradle restored the test results from its build cache. Add `--no-build-cache` to the check."


class JvmReporter(Reporter):
    """Also makes Gradle's test tasks out of date, since Gradle would skip them and leave only stale reports."""

    def __init__(self, run: CheckRun) -> None:
        self._run = run
        self._start_time = datetime.now(UTC).replace(microsecond=0)
        build_files = _find_build_files(run.root)
        self._maven_modules = [file.parent for file in build_files if file.name == "pom.xml"]
        gradle_projects = {file.parent for file in build_files if file.name in _GRADLE_FILES}
        self._gradle_roots = sorted(path for path in gradle_projects if gradle_projects.isdisjoint(path.parents))
        self._maven_reports = ReportWatcher(self._find_maven_reports)
        self._gradle_reports = ReportWatcher(self._find_gradle_reports)
        for directory in self._find_gradle_outputs():
            if any(directory.glob("binary/results*.bin")):
                shutil.rmtree(directory / "binary", ignore_errors=True)

    def collect_results(self) -> list[TestResult] | None:
        gradle_reports = self._gradle_reports.list_updated_reports()
        if any(map(self._is_restored_from_cache, gradle_reports)):
            return [TestResult(UNKNOWN_SUITE_NAME, "failed", _CACHED_RESULT_MESSAGE, is_placeholder=True)]
        if self._run.junit:
            return None  # `JUnitReporter` reads the reports.
        results = []
        # The reports are in MODULE/target/surefire-reports and MODULE/build/test-results/TASK.
        for reports, depth in ((self._maven_reports.list_updated_reports(), 2), (gradle_reports, 3)):
            for report in reports:
                results += self._read_report(report, module=report.parents[depth])
        return results or None

    def _find_maven_reports(self) -> Iterator[Path]:
        for module in self._maven_modules:
            for plugin in ("surefire", "failsafe"):
                yield from sorted(module.glob(f"target/{plugin}-reports/TEST-*.xml"))

    def _find_gradle_reports(self) -> Iterator[Path]:
        for directory in self._find_gradle_outputs():
            yield from sorted(directory.glob("TEST-*.xml"))

    def _find_gradle_outputs(self) -> Iterator[Path]:
        """Yield the output directory of each test task. A subproject need not have a build file."""
        for gradle_root in self._gradle_roots:
            for parent, names, _ in os.walk(gradle_root):
                directory = Path(parent)
                if directory.parent.name == "test-results":
                    yield directory
                    names.clear()
                elif "test-results" in names and directory.name == "build":
                    names[:] = ["test-results"]
                else:
                    names[:] = sorted(name for name in names if name[0] != "." and name not in ("src", "node_modules"))

    def _is_restored_from_cache(self, report: Path) -> bool:
        timestamp = parse_timestamp(report)
        return timestamp is not None and timestamp < self._start_time

    def _read_report(self, report: Path, module: Path) -> list[TestResult]:
        cases = parse_cases(report) or []
        files = {name: self._find_source_file(module, name or "") for name in {case.classname for case in cases}}
        return [replace(self._convert_case(case), file=files[case.classname]) for case in cases]

    def _convert_case(self, case: "TestCase") -> TestResult:
        result = convert_case(case, self._run.root)
        class_name = case.classname or ""
        # The names that Surefire and Gradle give to the failure of a class-level hook.
        if result.result == "failed" and case.name in (class_name, "classMethod", "executionError"):
            return replace(result, name=class_name or UNKNOWN_SUITE_NAME, is_placeholder=True)
        return replace(result, was_retried=any(child.tag in ("flakyFailure", "flakyError") for child in case._elem))

    def _find_source_file(self, module: Path, class_name: str) -> str:
        """Return the source file of `class_name` in the standard layout of `module`, or "" if it has none."""
        parts = class_name.partition("$")[0].split(".")
        if not all(part.isidentifier() for part in parts):
            return ""
        file = min(module.glob(f"src/*/*/{'/'.join(parts)}.*"), default=None)
        return os.path.relpath(file, self._run.root) if file else ""


def _find_build_files(root: Path) -> list[Path]:
    """Return the Maven and Gradle build files under `root`, except ignored ones and those of test fixtures."""
    patterns = [f":(glob)**/{name}" for name in ("pom.xml", *_GRADLE_FILES)]
    arguments = ("ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *patterns)
    try:
        output = Git(root)(*arguments, env={"GIT_LITERAL_PATHSPECS": "0"})
    except GitError:
        return []
    paths = [path for path in output.split("\0")[:-1] if _FIXTURE_DIRECTORIES.isdisjoint(PurePosixPath(path).parts)]
    return [root / path for path in paths if (root / path).parent.resolve().is_relative_to(root.resolve())]
