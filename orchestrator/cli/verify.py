"""The `verify` command."""

from dataclasses import asdict

import click

from orchestrator.api.preflight import verify
from orchestrator.cli import exit_codes
from orchestrator.cli.output import json_option, print_json, print_line
from orchestrator.preflight.findings import Verification, VerifyFinding
from orchestrator.system.text import format_count

_STATUS_COLORS = {"error": "red", "warning": "yellow", "clean": "green"}


@click.command("verify")
@click.option("--rule", "rules", multiple=True, metavar="NAME", help="Apply only this rule. Repeatable.")
@json_option
def command(rules: tuple[str, ...], as_json: bool) -> int:
    """Detect problems that would make a run fail. This calls no agent, runs no check and writes no file."""
    verification = verify(rules=rules)
    if as_json:
        print_json({"rules": [asdict(report) | {"status": report.status} for report in verification.rules]})
    else:
        for report in verification.rules:
            print_line(report.status, label=f"{report.rule}: ", fg=_STATUS_COLORS.get(report.status))
            for finding in report.findings:
                print_line(f"  {_format_finding(finding)}\n    Fix: {finding.fix}", dim=finding.severity == "info")
        error_count = format_count(verification.count("error"), "error")
        warning_count = format_count(verification.count("warning"), "warning")
        print_line(f"\n{error_count}, {warning_count}.")
    return exit_codes.OK if verification.ok else exit_codes.FINDINGS


def print_problems(verification: Verification) -> None:
    """Print the errors and warnings in `verification` to stderr. Omit `info` findings, which are inconclusive."""
    for report in verification.rules:
        for finding in report.findings:
            if finding.severity != "info":
                text = f"{_format_finding(finding)} [{report.rule}]\n  Fix: {finding.fix}"
                print_line(text, err=True, fg=_STATUS_COLORS[finding.severity])


def _format_finding(finding: VerifyFinding) -> str:
    location = ":".join(str(part) for part in (finding.file, finding.line) if part)
    return ": ".join(filter(None, (finding.severity, location, finding.message)))
