"""The `surface` commands."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import get_args

import click

from orchestrator.cli.output import json_option, print_json, print_line, print_table
from orchestrator.config.settings import format_commit_message
from orchestrator.surface.loader import read_spec
from orchestrator.surface.model import Effect, Spec
from orchestrator.surface.overlay import Overlay, get_overlay_path, load_overlay
from orchestrator.surface.planner import DECISION_KINDS, SurfaceDecision, propose_decisions
from orchestrator.surface.tools import Tool, build_mcp_listing, build_tools
from orchestrator.system import locks
from orchestrator.system.errors import OrchestratorError, suggest_choice
from orchestrator.system.extras import require_extra
from orchestrator.system.git.repo import Repo, find_worktree_root
from orchestrator.system.nested_invocation import require_outside_turn
from orchestrator.system.text import format_count, to_single_line
from orchestrator.system.units import parse_duration

_MAX_LISTED_CHANGES = 20

spec_argument = click.argument("file", metavar="SPEC", type=click.Path(exists=True, dir_okay=False, path_type=Path))


@click.group("surface")
def command() -> None:
    """Give the agent a small, reviewed set of an API's tools."""


@command.command()
@spec_argument
@json_option
def plan(file: Path, as_json: bool) -> None:
    """Propose decisions about the tools of SPEC. A decision applies only once it is approved."""
    spec, overlay = _load_spec_and_overlay(file)
    decisions = [
        decision.to_json() | {"status": _get_decision_status(decision, overlay)}
        for decision in propose_decisions(spec, overlay.accepted)
    ]
    unsupported_operations = [operation for operation in spec.operations if operation.problem]
    if as_json:
        problems = [{"operation": operation.id, "problem": operation.problem} for operation in unsupported_operations]
        print_json({"operations": len(spec.operations), "decisions": decisions, "problems": problems})
        return
    rows = [
        (decision["id"], decision["status"], f"{decision['confidence']:.2f}", to_single_line(decision["rationale"]))
        for decision in decisions
    ]
    print_table(("DECISION", "STATUS", "CONFIDENCE", "WHY"), rows)
    for operation in unsupported_operations:
        print_line(to_single_line(f"{operation.id} cannot be a tool: {operation.problem}"), fg="yellow")
    operation_count = format_count(len(spec.operations), "operation")
    print_line(f"{operation_count}. Review these with `orchestrator surface approve {file}`.")


@command.command()
@spec_argument
@json_option
def show(file: Path, as_json: bool) -> None:
    """Show the tools and resources that result from the approved decisions."""
    tools = build_tools(*_load_spec_and_overlay(file))
    if as_json:
        print_json(build_mcp_listing(tools))
        return
    rows = [_format_tool_row(tool) for tool in sorted(tools, key=lambda tool: tool.group or "")]
    print_table(("TOOL OR RESOURCE", "GROUP", "EFFECT", "SERVED", "DESCRIPTION"), rows)


@command.command()
@spec_argument
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option(
    "--kind",
    "kinds",
    type=click.Choice(DECISION_KINDS),
    multiple=True,
    help="Select every decision of this kind. Repeatable.",
)
@click.option("--all", "select_all", is_flag=True, help="Select every decision. This enables no tool that writes.")
@click.option("--reject", is_flag=True, help="Reject the selected decisions instead.")
@click.option("--enable", multiple=True, metavar="TOOL", help="Serve this tool although it writes. Repeatable.")
@click.option("--disable", multiple=True, metavar="TOOL", help="Stop serving this tool. Repeatable.")
@click.option(
    "--effect", "effects", multiple=True, metavar="TOOL=CLASS", help="Classify TOOL as read, write or destructive."
)
def approve(
    file: Path,
    ids: tuple[str, ...],
    kinds: tuple[str, ...],
    select_all: bool,
    reject: bool,
    enable: tuple[str, ...],
    disable: tuple[str, ...],
    effects: tuple[str, ...],
) -> None:
    """Approve decisions about SPEC, and commit them. With no options, review them interactively."""
    with Repo.discover() as repo:
        require_outside_turn(repo, "surface approve")
        spec, overlay = _load_spec_and_overlay(file)
        decisions = {decision.id: decision for decision in propose_decisions(spec, overlay.accepted)}
        for decision_id in ids:
            if decision_id not in decisions:
                raise OrchestratorError(
                    f'there is no decision "{decision_id}".', f"`orchestrator surface plan {file}` lists them."
                )
        if any((ids, kinds, select_all, enable, disable, effects)):
            verdicts = {
                decision.id: not reject
                for decision in decisions.values()
                if select_all or decision.id in ids or decision.kind in kinds
            }
        else:
            verdicts = dict(_prompt_for_verdicts(decisions, overlay))
            effects = tuple(_prompt_for_effects(spec, overlay))
        overlay = _apply_verdicts(overlay, decisions, verdicts)
        overlay = _apply_tool_options(spec, overlay, enable, disable, effects)
        path = get_overlay_path(repo.root, file)
        with locks.hold_lock(repo.private_directory, "surface"):
            repo.require_ready()
            repo.write_file(path, overlay.text)
            if repo.read_committed_file("HEAD", path) != overlay.text.encode():
                message = format_commit_message(repo.root, f"surface: review {file.name}")
                repo.commit_paths(message, [path], new_paths=[path])
    write_count = format_count(len(overlay.enabled), "write")
    print_line(f"{path}: {len(overlay.accepted)} accepted, {len(overlay.rejected)} rejected, {write_count} enabled.")


@command.command()
@spec_argument
@click.option("--base-url", required=True, metavar="URL", help="The API's base URL. No other host is called.")
@click.option(
    "--timeout", type=parse_duration, default="30s", metavar="DURATION", help="The timeout per call. Default: 30s."
)
@click.option("--only", multiple=True, metavar="TOOL", help="Serve only these tools. Repeatable.")
def serve(file: Path, base_url: str, timeout: float, only: tuple[str, ...]) -> None:
    """Serve the enabled tools over MCP, on stdin and stdout."""
    if not base_url.startswith(("http://", "https://")):
        raise click.UsageError("--base-url must start with http:// or https://.")
    with require_extra("surface"):
        from orchestrator.surface import server
        from orchestrator.surface.caller import ToolCaller
    spec, overlay = _load_spec_and_overlay(file)
    tools = [tool for tool in build_tools(spec, overlay) if not only or tool.name in only]
    server.serve_tools(tools, ToolCaller(spec, base_url, timeout, os.environ))


def _load_spec_and_overlay(file: Path) -> tuple[Spec, Overlay]:
    """Load the spec in `file` and its overlay, and warn if the spec has changed since its review."""
    spec = read_spec(file)
    overlay, changes = load_overlay(find_worktree_root(Path.cwd()), spec)
    if changes:
        change_list = "; ".join(changes[:_MAX_LISTED_CHANGES])
        if len(changes) > _MAX_LISTED_CHANGES:
            change_list += f"; and {len(changes) - _MAX_LISTED_CHANGES} more"
        print_line(
            f"The spec has changed since it was reviewed, so no approval applies: {change_list}.", err=True, fg="yellow"
        )
    return spec, overlay


def _get_decision_status(decision: SurfaceDecision, overlay: Overlay) -> str:
    if decision.id in overlay.accepted:
        return "accepted"
    if decision.id in overlay.rejected:
        return "rejected"
    return "proposed"


def _format_tool_row(tool: Tool) -> tuple[str, ...]:
    served = "yes" if tool.enabled else "no"
    return tool.uri or tool.name, tool.group or "-", tool.operation.effect, served, to_single_line(tool.description, 60)


def _apply_verdicts(overlay: Overlay, decisions: dict[str, SurfaceDecision], verdicts: dict[str, bool]) -> Overlay:
    """Return a copy of `overlay` updated with `verdicts`, which maps a decision ID to whether it is accepted."""
    accepted = {
        decision_id: change for decision_id, change in overlay.accepted.items() if verdicts.get(decision_id, True)
    }
    for decision_id, is_accepted in verdicts.items():
        if is_accepted:
            accepted[decision_id] = dict(decisions[decision_id].change)
    rejected = sorted({*overlay.rejected, *verdicts} - accepted.keys())
    return overlay.model_copy(update={"accepted": accepted, "rejected": tuple(rejected)})


def _apply_tool_options(
    spec: Spec, overlay: Overlay, enable: tuple[str, ...], disable: tuple[str, ...], effects: tuple[str, ...]
) -> Overlay:
    """Return a copy of `overlay` updated with the values of `--enable`, `--disable` and `--effect`."""
    # A tool can be identified by its original name, its approved name or its operation ID.
    operation_ids = {}
    for tool in (*build_tools(spec, Overlay()), *build_tools(spec, overlay)):
        operation_ids[tool.name] = tool.operation.id
        operation_ids[tool.operation.id] = tool.operation.id

    def resolve_operation_id(name: str) -> str:
        if name not in operation_ids:
            hint = to_single_line(suggest_choice(name, operation_ids), 300)
            raise OrchestratorError(f'there is no tool "{name}".', hint)
        return operation_ids[name]

    effect_overrides = {}
    for assignment in effects:
        name, _, effect = assignment.partition("=")
        effect_overrides[resolve_operation_id(name)] = effect
    if not set(effect_overrides.values()) <= set(get_args(Effect)):
        raise click.UsageError("--effect takes TOOL=read, TOOL=write or TOOL=destructive.")
    enabled = {*overlay.enabled, *map(resolve_operation_id, enable)} - set(map(resolve_operation_id, disable))
    disabled = {*overlay.disabled, *map(resolve_operation_id, disable)} - enabled
    return overlay.model_copy(
        update={
            "enabled": tuple(sorted(enabled)),
            "disabled": tuple(sorted(disabled)),
            "effects": {**overlay.effects, **effect_overrides},
        }
    )


def _prompt_for_verdicts(decisions: dict[str, SurfaceDecision], overlay: Overlay) -> Iterator[tuple[str, bool]]:
    """Prompt for each proposed decision, and yield its ID and whether the user accepted it."""
    if not sys.stdin.isatty():
        raise click.UsageError("an interactive review needs a terminal; specify decision IDs, --kind or --all.")
    accepted_kinds: set[str] = set()
    for decision in decisions.values():
        if _get_decision_status(decision, overlay) != "proposed":
            continue
        answer = "y" if decision.kind in accepted_kinds else _prompt_for_answer(decision)
        if answer == "q":
            return
        if answer == "a":
            accepted_kinds.add(decision.kind)
        if answer != "s":
            yield decision.id, answer != "n"


def _prompt_for_answer(decision: SurfaceDecision) -> str:
    fields = decision.to_json()
    description = f"{decision.id} ({fields['confidence']:.2f}): {fields['rationale']} {fields['change'] or ''}"
    print_line(to_single_line(description, 600))
    answer: str = click.prompt(
        "Yes, no, skip, all of this kind, or quit", type=click.Choice(list("ynsaq")), default="s"
    )
    return answer


def _prompt_for_effects(spec: Spec, overlay: Overlay) -> Iterator[str]:
    """Prompt for the effect of each unclassified SOAP operation, and yield it in the format of `--effect`."""
    for operation in spec.operations:
        if operation.method == "SOAP" and not operation.problem and operation.id not in overlay.effects:
            effect = click.prompt(f"What does {operation.id} do?", type=click.Choice(get_args(Effect)), default="write")
            yield f"{operation.id}={effect}"
