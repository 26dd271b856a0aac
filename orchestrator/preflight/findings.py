"""The result types of `verify`."""

import re
from dataclasses import dataclass
from typing import Literal

from orchestrator.config.yaml_file import YamlDocument
from orchestrator.system.errors import OrchestratorError

Severity = Literal["error", "warning", "info"]

_NOT_ANALYSED_PREFIX = "not analysed: "
_MESSAGE_WITH_LOCATION = re.compile(r"(.+?), line (\d+): (.*)", re.S)


@dataclass(frozen=True)
class VerifyFinding:
    severity: Severity
    message: str
    fix: str
    file: str | None = None
    line: int | None = None


@dataclass(frozen=True)
class SettingLocation:
    """The file and line that define a setting. A command-line flag has neither."""

    file: str | None = None
    line: int | None = None

    @classmethod
    def from_document(cls, document: YamlDocument, *key_path: str | int) -> "SettingLocation":
        document = document.find_source(key_path)
        return cls(document.name, document.get_line_number(key_path)) if document.line_numbers else cls()

    def build_finding(self, severity: Severity, message: str, fix: str) -> VerifyFinding:
        return VerifyFinding(severity, message, fix, self.file, self.line)

    def build_unanalysed_finding(self, reason: str, fix: str) -> VerifyFinding:
        """Build an informational finding for something that a rule cannot decide."""
        return self.build_finding("info", _NOT_ANALYSED_PREFIX + reason, fix)


def convert_error(error: OrchestratorError, file: str | None, severity: Severity = "error") -> VerifyFinding:
    """Convert `error` to a finding in `file`, or at the file and line with which its message starts."""
    message = error.message.rstrip(".")
    if match := _MESSAGE_WITH_LOCATION.fullmatch(message):
        file, line, message = match.groups()
        return SettingLocation(file, int(line)).build_finding(severity, message, error.hint)
    return SettingLocation(file).build_finding(severity, message, error.hint)


@dataclass(frozen=True)
class RuleReport:
    rule: str
    findings: tuple[VerifyFinding, ...]

    @property
    def status(self) -> Literal["error", "warning", "not analysed", "clean"]:
        """The status is "clean" only if the rule could decide everything and found nothing."""
        severities = {finding.severity for finding in self.findings}
        if "error" in severities:
            return "error"
        if "warning" in severities:
            return "warning"
        return "not analysed" if severities else "clean"


@dataclass(frozen=True)
class Verification:
    """The reports of all the rules that ran."""

    rules: tuple[RuleReport, ...]

    @property
    def ok(self) -> bool:
        return not self.count("error")

    def count(self, severity: Severity) -> int:
        return sum(finding.severity == severity for report in self.rules for finding in report.findings)
