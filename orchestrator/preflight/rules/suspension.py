"""Check that work which waits, for a timeout, a quota or the user, can continue."""

import re
from collections.abc import Iterator

from orchestrator.pipeline import gates
from orchestrator.planning.plan.validate import filter_errors, validate_plan
from orchestrator.preflight.findings import SettingLocation, Severity, VerifyFinding
from orchestrator.preflight.flows import Flow
from orchestrator.preflight.project import Project
from orchestrator.ratchet.hooks import git_hook
from orchestrator.state.layout import PIPELINE_ID
from orchestrator.store.escalation import format_resume_command
from orchestrator.system.files import read_text
from orchestrator.system.units import format_duration

MAX_WAIT_SECONDS = 7 * 24 * 3600
_NON_TERMINATING_COMMAND = re.compile(
    r"(?<!\S)(?:--watch(?:All)?|--looponfail|ptw|pytest-watch|cargo watch|tail -[fF]|sleep infinity)(?!\S| false)"
)


def check_project(project: Project) -> Iterator[VerifyFinding]:
    for flow in project.flows:
        yield from _check_waits(flow)
        if flow.kind == "pipeline":
            yield from _check_gates(project, flow)
    if project.plan:
        for problem in filter_errors(validate_plan(project.plan.plan)):
            yield SettingLocation.from_document(project.plan.document, *problem.where).build_finding(
                project.get_severity("plan"), f"the plan can never finish: {problem.message}", "fix the plan."
            )
    yield from _check_abandoned_loops(project)
    yield from _check_hooks(project)


def _check_waits(flow: Flow) -> Iterator[VerifyFinding]:
    for key, seconds in {"timeout": flow.definition.timeout, "quota_wait": flow.definition.quota_wait}.items():
        if seconds > MAX_WAIT_SECONDS:
            message = f"`{key}` is {format_duration(seconds)}, which is effectively unlimited"
            yield flow.locate_setting(key).build_finding("warning", message, "keep it under a week.")
    for key, command in flow.iterate_commands():
        if match := _NON_TERMINATING_COMMAND.search(command):
            message = f"`{match[0]}` makes the `{key}` command wait until its timeout"
            yield flow.locate_setting(key).build_finding("warning", message, "use the form that runs once and exits.")


def _check_gates(project: Project, pipeline: Flow) -> Iterator[VerifyFinding]:
    repo = project.repo
    if not repo.git.try_run("var", "GIT_COMMITTER_IDENT"):
        severity: Severity = "error" if project.start else "warning"
        yield SettingLocation().build_finding(
            severity,
            "no gate can be approved: an approval is a commit, and git has no user identity",
            "set `user.name` and `user.email` with `git config`.",
        )
    if not pipeline.definition.notify:
        yield SettingLocation().build_finding(
            "warning",
            "the pipeline stops at human gates, and no notification is configured",
            "set `notify` to a command that reaches you.",
        )
    if project.start is not None:
        return
    for file in project.state_files:
        if not file.state or file.id != PIPELINE_ID:
            continue
        annotations = file.state.annotations
        if annotations.get("gate") and gates.build_gate(repo, annotations["gate"], "").digest != annotations.get(
            "shown"
        ):
            yield SettingLocation(file.path).build_finding(
                "warning",
                f"the gate {annotations['gate']} cannot be approved: its files have changed since they were shown",
                "run `orchestrator pipeline run` to review the current files.",
            )


def _check_abandoned_loops(project: Project) -> Iterator[VerifyFinding]:
    resumed_ids = {flow.definition.id for flow in project.flows if flow.will_run and project.start}
    for file in project.state_files:
        state = file.state
        is_running = file.summary is not None and file.summary.running
        if state and file.is_active and not (is_running or state.definition.parent or file.id in resumed_ids):
            command = "`orchestrator approve`" if state.annotations.get("gate") else format_resume_command(state)
            yield SettingLocation(file.path).build_finding(
                "warning",
                f'the loop "{file.id}" is active, and no runner is working on it',
                f"continue it with {command}, or end it with `orchestrator close {file.id}`.",
            )


def _check_hooks(project: Project) -> Iterator[VerifyFinding]:
    """Report an inactive git hook. Hooks are optional, so this matters only if the project appears to rely on one."""
    repo = project.repo
    hook = git_hook.get_hook_path(repo)
    if git_hook.is_installed(repo):
        if not hook.exists() or not hook.stat().st_mode & 0o100:
            yield SettingLocation().build_finding(
                "warning", f"git cannot run the hook {hook}", "run `orchestrator hooks install`."
            )
    elif git_hook.is_managed_hook(repo.common_dir / "hooks" / "pre-commit"):
        message = "the orchestrator's git hook is installed but inactive: core.hooksPath points elsewhere"
        yield SettingLocation().build_finding("warning", message, "run `orchestrator hooks install` again.")
    elif "orchestrator" in (read_text(repo.root / ".pre-commit-config.yaml") or ""):
        message = "the orchestrator's git hook is listed here, but is not installed in this clone"
        yield SettingLocation(".pre-commit-config.yaml").build_finding("warning", message, "run `pre-commit install`.")
    elif project.start is None and any(file.is_active for file in project.state_files):
        message = "a loop is active, and no git hook is installed to warn of a commit that weakens a test"
        yield SettingLocation().build_finding("warning", message, "run `orchestrator hooks install`.")
