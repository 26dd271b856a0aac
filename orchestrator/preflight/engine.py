"""Run the rules of `verify`, and assemble their reports."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace

from pydantic import ValidationError

from orchestrator.preflight.findings import RuleReport, SettingLocation, Verification, VerifyFinding, convert_error
from orchestrator.preflight.project import Project, StartRequest
from orchestrator.preflight.project_loader import load_project
from orchestrator.preflight.rules import (
    capability,
    classification,
    determinism,
    effect,
    placement,
    replay,
    resource,
    suspension,
)
from orchestrator.state.layout import CONFIG_FILE, PLAN_FILE
from orchestrator.system.errors import OrchestratorError, suggest_choice
from orchestrator.system.git.repo import Repo
from orchestrator.system.secrets import SecretMasker

RULES: dict[str, Callable[[Project], Iterable[VerifyFinding]]] = {
    "determinism": determinism.check_project,
    "replay-safety": replay.check_project,
    "suspension-safety": suspension.check_project,
    "capability-compat": capability.check_project,
    "placement-compat": placement.check_project,
    "resource-compat": resource.check_project,
    "classification-reachability": classification.check_project,
    "effect-class": effect.check_project,
}

# The rule that reports each key whose value makes its file fail to load. capability-compat reports any other key.
_KEYS_BY_RULE = {
    "determinism": ("loop_code",),
    "replay-safety": ("format", "key_env"),
    "suspension-safety": ("timeout", "timeoutMs", "quota_wait", "notify"),
    "placement-compat": ("fleet", "queue", "program", "base_url"),
    "resource-compat": (
        *("cap", "no_progress", "max_cost", "max_tokens", "max_time"),
        *("price", "prices", "maxRetries", "maxCostUsd"),
    ),
    "classification-reachability": ("secrets", "clearance", "sensitivity", "sensitivity_classes"),
    "effect-class": ("effect", "effect_classes"),
}


def verify(repo: Repo, rules: Collection[str] = (), start: StartRequest | None = None) -> Verification:
    """Apply `rules` to `repo`, or by default every enabled rule.

    `start` is the work that a command is about to begin.
    """
    for name in rules:
        if name not in RULES:
            raise OrchestratorError(f'there is no rule "{name}".', suggest_choice(name, RULES))
    selected_rules = [name for name in RULES if name in rules or not rules]
    try:
        project = load_project(repo, start)
    except OrchestratorError as error:
        return Verification(
            tuple(
                RuleReport(name, (_build_load_failure(name, selected_rules, error, CONFIG_FILE),))
                for name in selected_rules
            )
        )
    secret_names = [name for flow in project.flows for name in flow.definition.secrets]
    secret_names += project.config.secrets or ()
    secrets = SecretMasker(project.environ, secret_names)
    levels: dict[str, str] = {str(name): level for name, level in project.config.verify.rules.items()}
    selected_rules = [name for name in selected_rules if name in rules or levels.get(name) != "off"]
    reports = []
    for name in selected_rules:
        findings = (_apply_level(finding, levels.get(name)) for finding in _run_rule(name, selected_rules, project))
        reports.append(RuleReport(name, _redact_and_deduplicate(findings, secrets)))
    return Verification(tuple(reports))


def _apply_level(finding: VerifyFinding, level: str | None) -> VerifyFinding:
    """Override the severity of `finding` with the `level` that the config file sets for its rule."""
    if finding.severity == "info" or level not in ("warn", "error"):
        return finding
    return replace(finding, severity="warning" if level == "warn" else "error")


def _run_rule(rule: str, selected_rules: list[str], project: Project) -> Iterator[VerifyFinding]:
    if project.plan_error and (rule != "determinism" or len(selected_rules) == 1):
        finding = _build_load_failure(rule, selected_rules, project.plan_error, PLAN_FILE)
        if finding.severity == "error":
            finding = replace(finding, severity=project.get_severity("plan"))
        yield finding
    try:
        yield from RULES[rule](project)
    except OrchestratorError as error:
        yield SettingLocation().build_unanalysed_finding(error.message.rstrip("."), error.hint)


def _build_load_failure(rule: str, selected_rules: list[str], error: OrchestratorError, file: str) -> VerifyFinding:
    """Build the finding of `rule` for the `error` that prevented loading `file`.

    Only the responsible rule reports the error. If that rule is not in `selected_rules`, every rule does, since the
    run would otherwise pass.
    """
    responsible_rule = _find_responsible_rule(error)
    if rule == responsible_rule or responsible_rule not in selected_rules:
        return convert_error(error, file)
    return SettingLocation(file).build_unanalysed_finding(
        "the file cannot be loaded", f"fix what {responsible_rule} reports."
    )


def _find_responsible_rule(error: OrchestratorError) -> str:
    cause = error.__cause__
    if isinstance(cause, ValidationError):
        for key in reversed(cause.errors()[0]["loc"]):
            for rule, keys in _KEYS_BY_RULE.items():
                if key in keys:
                    return rule
    return "capability-compat"


def _redact_and_deduplicate(findings: Iterable[VerifyFinding], secrets: SecretMasker) -> tuple[VerifyFinding, ...]:
    """Report each problem once, at its highest severity.

    Duplicates arise because flows share the top-level settings.
    """
    unique_findings: dict[tuple[object, ...], VerifyFinding] = {}
    worst_first = sorted(findings, key=lambda finding: ("error", "warning", "info").index(finding.severity))
    for finding in worst_first:
        redacted = replace(
            finding, message=secrets.sanitize_text(finding.message), fix=secrets.sanitize_text(finding.fix)
        )
        unique_findings.setdefault((redacted.message, redacted.file, redacted.line), redacted)
    return tuple(unique_findings.values())
