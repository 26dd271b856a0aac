"""Run a check without a loop, and extract fields from its observation."""

from orchestrator.checks.check import Checker
from orchestrator.system.process.cancellation import Cancellation
from orchestrator.system.process.supervisor import Supervisor
from orchestrator.system.secrets import SecretMasker


def run_check(project, command, junit=None, skip=()):
    checker = Checker(
        project.root,
        Supervisor(Cancellation()),
        SecretMasker({}),
        timeout=240,
        temp_directory=project.external_directory,
        skipped_tests=frozenset(skip),
    )
    return checker.run_check(command, project.external_directory / "log", junit)


def list_summaries(observation):
    return [finding.summary for finding in observation.findings]


def get_outcomes(observation):
    return {result.name: result.result for result in observation.results}


def list_identities(observation):
    return [finding.identity for finding in observation.findings]
