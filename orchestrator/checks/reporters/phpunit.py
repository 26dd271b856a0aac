"""Collect results from PHPUnit, through a script that PHP preloads and that requests a JUnit report."""

import os
import re
from typing import TYPE_CHECKING

from orchestrator.checks.reporters.junit import parse_cases
from orchestrator.checks.reporters.protocol import UNKNOWN_SUITE_NAME, CheckRun, Reporter, TestResult
from orchestrator.checks.reporters.results_file import INJECTED_DIRECTORY, make_relative

if TYPE_CHECKING:
    from junitparser import TestCase

_DATA_SET = re.compile(r" with data set (.*)", re.S)
_SYNTHETIC_CLASS_PREFIX = "PHPUnit.Framework."  # PHPUnit 9 reports an invalid class or data provider as such a test.
# PHPUnit 9 reports a risky test as an error of one of these types, although it passed.
_RISKY_TYPES = {
    f"PHPUnit\\Framework\\{name}"
    for name in (
        *("RiskyTestError", "OutputError", "UnintentionallyCoveredCodeError"),
        *("CoveredCodeNotExecutedException", "MissingCoversAnnotationException"),
    )
}


class PhpUnitReporter(Reporter):
    def __init__(self, run: CheckRun) -> None:
        self._run = run

    def build_environment(self) -> dict[str, str]:
        directory = INJECTED_DIRECTORY / "php"
        # An empty entry means PHP's default directory, while an empty variable means no directory.
        scan_path = self._run.env.get("PHP_INI_SCAN_DIR")
        return {
            "PHP_INI_SCAN_DIR": str(directory) if scan_path == "" else f"{scan_path or ''}{os.pathsep}{directory}",
            "ORCHESTRATOR_PHP_PRELOAD": str(directory / "preload.php"),
            "ORCHESTRATOR_PHPUNIT_RESULTS": str(self._run.temp_directory),
        }

    def collect_results(self) -> list[TestResult] | None:
        files = sorted(self._run.temp_directory.glob("phpunit-*.xml"), key=os.path.getmtime)
        reports = [cases for cases in map(parse_cases, files) if cases is not None]
        return [self._convert_case(case) for cases in reports for case in cases] if reports else None

    def _convert_case(self, case: "TestCase") -> TestResult:
        from junitparser import Error, Failure

        class_name = case.classname or ""
        name = "::".join(filter(None, (class_name, _DATA_SET.sub(r"[\1]", case.name or ""))))
        file = make_relative(case._elem.get("file", ""), self._run.root)
        is_synthetic = not class_name or class_name.startswith(_SYNTHETIC_CLASS_PREFIX)
        failures = [
            result for result in case.result if isinstance(result, Failure | Error) and result.type not in _RISKY_TYPES
        ]
        if not failures:
            return TestResult(name, "skipped" if case.is_skipped or is_synthetic else "passed", file=file)
        detail = (failures[0].text or "").strip()
        message = detail.partition("\n")[2].partition("\n\n")[0] or detail  # Between the test's name and its stack.
        if is_synthetic:
            return TestResult(UNKNOWN_SUITE_NAME, "failed", message, detail, is_placeholder=True)
        return TestResult(name, "failed", message, detail, file=file)
