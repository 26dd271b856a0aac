"""Reporters, which determine the tests that a check ran and the outcome of each.

To add a reporter, write a module here with a class that implements `protocol.Reporter`, and list it in
`create_reporters`.
"""

from orchestrator.checks.reporters.cargo import CargoReporter
from orchestrator.checks.reporters.ctest import CTestReporter
from orchestrator.checks.reporters.go import GoReporter
from orchestrator.checks.reporters.junit import JUnitReporter
from orchestrator.checks.reporters.jvm import JvmReporter
from orchestrator.checks.reporters.node import NodeReporter
from orchestrator.checks.reporters.phpunit import PhpUnitReporter
from orchestrator.checks.reporters.protocol import CheckRun, Reporter
from orchestrator.checks.reporters.python import PythonReporter
from orchestrator.checks.reporters.rspec import RSpecReporter


def create_reporters(run: CheckRun) -> list[Reporter]:
    if run.junit:
        # Only Python's tests have the same names in a JUnit report, so other reporters would count each test twice.
        return [PythonReporter(run), JUnitReporter(run), JvmReporter(run)]
    return [
        CTestReporter(run),  # First, since its tests may print the output of another runner.
        PythonReporter(run),
        NodeReporter(run),
        GoReporter(run),
        CargoReporter(run),
        JvmReporter(run),
        RSpecReporter(run),
        PhpUnitReporter(run),
    ]
