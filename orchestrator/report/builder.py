"""Build a `Report` from a repository's commits. Nothing is written, and no uncommitted file is read."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial

from orchestrator.pipeline.artifacts import BRIEF
from orchestrator.pipeline.phases import PHASES
from orchestrator.planning.planners.ledger import read_planning_usage
from orchestrator.ratchet import approvals
from orchestrator.report.action_items import list_action_items
from orchestrator.report.diffs import DiffReader
from orchestrator.report.model import (
    ActionItem,
    ApprovalView,
    Diff,
    Document,
    LoopView,
    MeasurementView,
    PlanView,
    RecordView,
    Report,
    RevertedChange,
    UsageView,
    VerdictView,
)
from orchestrator.report.plans import read_plan_view
from orchestrator.report.results import list_results
from orchestrator.report.scope import BaseFilter
from orchestrator.report.sources import (
    LoopSource,
    build_unreadable_item,
    find_loops,
    get_archive_name,
    get_loop_status,
    list_plan_directories,
)
from orchestrator.report.usage import compute_loop_usage, compute_total_usage, count_unpriced_calls, split_cost
from orchestrator.report.verdicts import read_assessment_verdicts, read_review_verdicts, read_verification_verdicts
from orchestrator.state import record_text
from orchestrator.state.budget import ResourceUsage
from orchestrator.state.definition import LoopDefinition
from orchestrator.state.layout import PARENT_LOOP_TYPES, PIPELINE_ID, PLAN_DIRECTORY, PLAN_USAGE_FILE
from orchestrator.state.metric import Measurement
from orchestrator.state.model import LoopState
from orchestrator.state.records import Record
from orchestrator.store.redaction import create_masker
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.files import decode_text
from orchestrator.system.git.repo import Repo
from orchestrator.system.text import truncate_middle

MAX_DOCUMENT_LENGTH = 20_000


def build_report(repo: Repo, base: str | None = None) -> Report:
    """Build the report for `repo`. If `base` is given, include only what HEAD adds to that revision."""
    search_result = find_loops(repo)
    sources = search_result.sources
    head_commit = repo.get_head()
    plans, unreadable_plan_items = _read_plans(repo, sources)
    all_action_items = list_action_items(sources)
    if base:
        base_filter = BaseFilter(repo, base)
        sources = base_filter.select_loops(sources)
        plans = base_filter.select_plans(plans, sources)
    anchors = {source.anchor for source in sources}
    action_items = [item for item in all_action_items if item.anchor in anchors]

    # All diffs share one line limit, so read those of the results first.
    diff_reader = DiffReader(repo, {source.rev for source in sources})
    results = list_results(repo, sources, diff_reader, include_pushed=bool(base))
    loops = _build_loop_views(repo, sources, diff_reader)
    ledger_paths = [PLAN_USAGE_FILE.replace(PLAN_DIRECTORY, directory) for directory in list_plan_directories(repo)]
    planning_usage = sum((read_planning_usage(repo, path=path, since=base) for path in ledger_paths), ResourceUsage())

    return Report(
        repository=repo.root.name,
        branch=repo.git.try_run("symbolic-ref", "--short", "--quiet", "HEAD"),
        commit=head_commit,
        base=base,
        updated=max((source.state.last_record.time for source in sources), default=None),
        spend=_build_usage_view(compute_total_usage(sources) + planning_usage),
        cost_parts=split_cost(sources, planning_usage),
        unpriced_calls=count_unpriced_calls(sources),
        results=results,
        needs=(*search_result.unreadable_items, *unreadable_plan_items, *action_items),
        needs_left_out=len(all_action_items) - len(action_items),
        loops=loops,
        plans=tuple(plans),
        unused_approvals=tuple(
            ApprovalView(*approval) for approval in approvals.get_pending_approvals(repo, head_commit).values()
        ),
        foreign=tuple(search_result.external_paths),
    )


def _read_plans(repo: Repo, sources: Sequence[LoopSource]) -> tuple[list[PlanView], list[ActionItem]]:
    """Return the committed plans, and an action item for each plan file that is invalid."""
    plans = []
    unreadable_items = []
    for directory in list_plan_directories(repo):
        path = f"{directory}/plan.yml"
        try:
            if plan := read_plan_view(repo, path, sources):
                plans.append(plan)
        except OrchestratorError as error:
            unreadable_items.append(build_unreadable_item("HEAD", path, error))
    return plans, unreadable_items


def _build_loop_views(repo: Repo, sources: Sequence[LoopSource], diff_reader: DiffReader) -> tuple[LoopView, ...]:
    read_cached_reviews = cache(partial(read_review_verdicts, repo))
    # A directory has one verification report, which belongs to its latest verification loop.
    verification_loops = {
        source.directory: source
        for source in sources
        if source.state.definition.context.loop_name == "verify_by_execution"
    }
    loops = []
    for source in reversed(sources):  # Newest first, because all diffs share one line limit.
        verdicts = list(read_cached_reviews(source.rev, source.directory).get(source.id, []))
        if verification_loops.get(source.directory) is source:
            verdicts += read_verification_verdicts(repo, source.rev, source.directory)
        verdicts += read_assessment_verdicts(repo, source, sources)
        loops.append(_build_loop_view(repo, source, sources, diff_reader.read_record_diffs(source), verdicts))
    return tuple(reversed(loops))


def _build_loop_view(
    repo: Repo,
    source: LoopSource,
    sources: Sequence[LoopSource],
    diffs: Mapping[int, Diff],
    verdicts: Sequence[VerdictView],
) -> LoopView:
    state = source.state
    definition = state.definition
    status = get_loop_status(source, sources)
    is_main_phase_loop = definition.loop_type == "phase" and definition.context.loop_name == definition.phase.lower()
    records = [_build_record_view(definition, record, diffs.get(index)) for index, record in enumerate(state.records)]
    return LoopView(
        id=definition.id,
        anchor=source.anchor,
        kind=str(definition.loop_type),
        phase=state.annotations.get("phase", definition.phase),
        goal=definition.goal,
        path=source.path,
        branch=source.branch,
        archive=get_archive_name(source.directory),
        status=status,
        stop_rule=None if status == "active" else state.stop_rule,
        verified=state.observation.verified,
        report_only=definition.report_only,
        iteration=state.iteration,
        cap=None if definition.loop_type in PARENT_LOOP_TYPES else definition.cap,
        limits=record_text.format_limits(definition),
        agent=" ".join(filter(None, (definition.agent, definition.model))),
        reviewer=definition.reviewer if definition.loop_type == "review" else None,
        check=definition.check,
        spend=_build_usage_view(compute_loop_usage(source, sources)),
        entries=tuple(records),
        approvals=tuple(_iterate_approvals(state)),
        verdicts=tuple(verdicts),
        title=PHASES[definition.phase].title if is_main_phase_loop else "",
        proof=state.proof.verdict if state.proof else None,
        proposals=state.proposals,
        documents=tuple(_read_documents(repo, source)) if definition.loop_type == PIPELINE_ID else (),
    )


def _read_documents(repo: Repo, source: LoopSource) -> Iterator[Document]:
    brief_path = f"{source.directory}/{BRIEF.rpartition('/')[2]}"
    for path in (brief_path, *repo.git.list_directory(source.rev, f"{source.directory}/defect-reports")):
        if content := repo.read_committed_file(source.rev, path):
            title = "The brief" if path == brief_path else f"Defect report {path.rpartition('/')[2]}"
            yield Document(
                title,
                truncate_middle(create_masker(repo).sanitize_text(decode_text(content)), MAX_DOCUMENT_LENGTH),
            )


def _build_record_view(definition: LoopDefinition, record: Record, diff: Diff | None) -> RecordView:
    observation = record.observation
    log_glob = None
    if definition.check and record.kind in ("Armed", "Iteration") and observation and not record.passed:
        log_glob = f".git/orchestrator/logs/{definition.id}/{record.iteration}-check-*.log"
    return RecordView(
        kind=record.kind,
        iteration=record.iteration,
        time=record.time,
        action=record_text.format_action(record),
        finding_count=observation.finding_count if observation else None,
        findings=observation.findings if observation else (),
        verified=observation is None or observation.verified,
        stop_rule=record.stop_rule,
        spend=_build_usage_view(record.qualified_usage),
        estimated=bool(record.call and record.call.is_usage_estimated),
        rejected=tuple(RevertedChange(*change) for change in record.rejected),
        tampered=record.tampered,
        saved=record.backup_refs,
        diff=diff,
        show_saved=tuple(_format_backup_command(record, diff, ref) for ref in record.backup_refs),
        log=log_glob,
        measurement=_build_measurement_view(record.measurement) if record.measurement else None,
    )


def _format_backup_command(record: Record, diff: Diff | None, backup_ref: str) -> str:
    """Return the command that shows the reverted changes in `backup_ref`.

    It compares with the record's commit, because `git show` omits what the agent had staged or committed.
    """
    command = ["git", "diff", diff.commit[:12] if diff else "HEAD", backup_ref]
    if record.rejected and not record.tampered:
        command += ["--", *dict.fromkeys(path for path, _, _ in record.rejected)]
    return shlex.join(command)


def _build_usage_view(usage: ResourceUsage) -> UsageView:
    return UsageView(usage.cost_usd, usage.tokens, usage.seconds, usage.has_unknown_cost, usage.format_total_cost())


def _build_measurement_view(measurement: Measurement) -> MeasurementView:
    return MeasurementView(measurement.value, measurement.noise, measurement.kept, measurement.unit)


def _iterate_approvals(state: LoopState) -> Iterator[ApprovalView]:
    for record in state.records:
        for line in record.approved:
            if approval := approvals.parse_approval(line):
                yield ApprovalView(*approval)
        for key in record.annotations:
            if key.startswith("approved "):
                yield ApprovalView(f"gate {key.removeprefix('approved ')}", record.reason, record.time)
        if cascade := record.annotations.get("cascade"):
            for path in cascade.split("\n"):
                yield ApprovalView(path, f"a reversal: {record.reason}", record.time)
