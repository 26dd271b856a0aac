"""Implement `finish`: turn a completed loop into a delivery record and a clean branch.

The record is written before the branch moves, so the command can be repeated after a kill at any point.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial

from orchestrator.checks.findings import Finding
from orchestrator.delivery import branch, record
from orchestrator.delivery.base import find_unpushed_loops, remove_loop_commits, resolve_base
from orchestrator.delivery.commits import (
    CommitSpec,
    HistoryBuilder,
    build_commit_specs,
    build_delivery_tree,
    commit_tree,
)
from orchestrator.delivery.follow_up import HOOK_FINDING_KEY, FollowUpRunner
from orchestrator.delivery.git_hooks import HookRejectedError, HookRunner, has_commit_hooks, open_hook_runner
from orchestrator.delivery.messages import SubjectStyle, build_commit_message, build_title
from orchestrator.delivery.proof import CheckFailedError, DeliveryProver
from orchestrator.delivery.record import Delivery
from orchestrator.delivery.source import DeliverySource, find_source
from orchestrator.runtime.launcher import LoopOptions
from orchestrator.runtime.session import open_session
from orchestrator.state.layout import get_state_path
from orchestrator.state.model import LoopState
from orchestrator.state.records import format_paths
from orchestrator.store.catalog import LoopCatalog
from orchestrator.store.events import Notice
from orchestrator.store.redaction import create_masker, redact_paths
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.git.repo import Repo
from orchestrator.system.git.trees import MergeConflictError
from orchestrator.system.text import format_count


def resolve_source(repo: Repo, loop_id: str | None) -> DeliverySource:
    """Return the source for `loop_id`, or by default for the last completed loop. Raise OrchestratorError if none.

    After `--in-place` or `prune`, the loop is reachable only from its delivery record.
    """
    source = find_source(repo, loop_id)
    delivery = next((delivery for delivery in record.list_deliveries(repo) if loop_id in (None, delivery.id)), None)
    if delivery and repo.git.resolve_object(delivery.source_commit):
        state = record.locate_state_file(repo, delivery, delivery.id).read_committed_state()
        if state and (source is None or source.state.last_record.time < state.last_record.time):
            return DeliverySource(repo, state, delivery.state_path, delivery.source_commit)
    if source:
        return source
    if loop_id:
        LoopCatalog(repo).find_loop(loop_id)  # Raises a more specific error for an unknown id.
    raise OrchestratorError("no loop is done here, so there is nothing to finish.", "see `orchestrator status`.")


@dataclass
class Finisher:
    """Creates and updates the delivery of one source. `delivery` is the record as it was last saved."""

    repo: Repo  # The worktree in which the command runs.
    source: DeliverySource
    options: LoopOptions  # The options for follow-up loops.
    subject: str | None = None  # The commit subject from `--message`.
    base_branch: str | None = None  # From `--base`.

    def __post_init__(self) -> None:
        self.delivery = record.find_delivery(self.source)
        self._record_name = self.delivery.name if self.delivery else record.get_record_name(self.source)
        ended_follow_ups = self.delivery.follow_ups if self.delivery else ()
        self.follow_ups = FollowUpRunner(self.source, self._record_name, ended_follow_ups, self.options)
        self._prover = DeliveryProver(self.follow_ups, self.options)

    @cached_property
    def subject_style(self) -> SubjectStyle:
        return SubjectStyle.from_history(self.repo, self.source.base_commit)

    def deliver_source(self, requested_branch: str | None, *, in_place: bool) -> Delivery:
        """Deliver the source to `requested_branch` or a default branch, or with `in_place` to the current branch."""
        self.repo.require_ready()
        previous = self.delivery
        branch_name = branch.choose_branch(self.repo, self.source, previous, requested_branch, in_place=in_place)
        was_in_place = previous is not None and branch.is_delivered_in_place(self.repo, previous)
        keeps_user_branch = previous is not None and was_in_place and previous.branch == branch_name
        if not (in_place or keeps_user_branch):
            self._exclude_later_commits()
        if previous and previous.pull_request_url:
            self._require_same_pull_request(previous, branch_name)

        advanced_head = None
        if previous and not in_place:
            advanced_head = branch.find_advanced_head(self.repo, branch_name, previous)
        is_reusable = previous is not None and (
            self._has_added_commits(previous, advanced_head)
            or self._is_current(previous, is_in_place=in_place or keeps_user_branch)
        )
        if previous and is_reusable:
            if in_place and not self._is_current(previous, is_in_place=True):
                raise OrchestratorError(
                    f"the branch {previous.branch} has later commits, so it cannot replace {branch_name}.",
                    f"run `git merge {previous.branch}` instead.",
                )
            self.source = self.source.with_base(previous.base_commit)
            if advanced_head:
                return self.adopt_commit(advanced_head, branch_name)
            delivery = previous
        elif in_place or keeps_user_branch:
            delivery = self._build_delivery(self.source.base_commit, branch_name)
        else:
            delivery = self._build_independent_delivery(branch_name)
        self._report_uncommitted_tests(delivery)
        base_branch = self.base_branch or delivery.base_branch
        delivery = replace(
            delivery, branch=branch_name, base_branch=base_branch, is_in_place=in_place or keeps_user_branch
        )
        return self.save_delivery(delivery, in_place=in_place)

    def adopt_commit(self, commit: str, branch_name: str) -> Delivery:
        """Prove and record `commit`, which a user added on top of the delivery, as the head of `branch_name`."""
        assert self.delivery is not None
        branch_heads = (*self.delivery.branch_heads, commit)
        proof = self._prover.prove_commit(self.source, commit)
        return self.save_delivery(replace(self.delivery, branch_heads=branch_heads, proof=proof, branch=branch_name))

    def fix_findings(self, findings: Sequence[Finding]) -> Delivery:
        """Run a follow-up loop on `findings`, and append its changes, if any, to the branch as one commit."""
        delivery = self.delivery
        assert delivery is not None
        if fix := self.follow_ups.run_follow_up(delivery.commit, findings):
            history = self._build_history(fix, delivery.branch)
            if history.head_commit and history.managed_commits:
                delivery = replace(
                    delivery,
                    branch_heads=(*delivery.branch_heads, history.head_commit),
                    managed_commits=(*delivery.managed_commits, *history.managed_commits),
                    proof=self._prover.prove_commit(self.source, history.head_commit),
                )
        return self.save_delivery(replace(delivery, follow_ups=tuple(self.follow_ups.ended)))

    def save_delivery(self, delivery: Delivery, *, in_place: bool = False) -> Delivery:
        """Write the record of `delivery`, move its branch, and remove the worktrees of its follow-up loops."""
        source = self.source
        state_paths = [get_state_path(state.definition.id, source.state_directory) for state in source.loop_states]
        state_files = dict.fromkeys(state_paths, source.done_commit) | self.follow_ups.list_publishable_state_files()
        self.delivery = delivery = record.write_delivery(self.repo, delivery, state_files)
        if in_place:
            branch.rewrite_current_branch(self.repo, delivery)
        else:
            branch.update_branch(self.repo, delivery)
        for follow_up in delivery.follow_ups:
            self.follow_ups.remove_worktree(follow_up.id)
        return delivery

    def _exclude_later_commits(self) -> None:
        """Leave out the commits that the user made on their own branch after the job."""
        source, previous = self.source, self.delivery
        if previous and previous.source_commit == source.head_commit and source.state.definition.worktree:
            return  # They were on the loop's branch, which `prune` may have removed since.
        self.source = source.without_later_commits()
        if later_commits := [commit.id[:8] for commit in source.user_commits if commit not in self.source.commits]:
            count = format_count(len(later_commits), "commit")
            self.options.emit(Notice(f"Not on the branch: {count} made after the job ({format_paths(later_commits)})."))

    def _require_same_pull_request(self, delivery: Delivery, branch_name: str) -> None:
        definition = self.source.state.definition
        previous_base = delivery.base_branch or definition.base or definition.context.start_branch
        if self.base_branch not in (None, previous_base):
            raise OrchestratorError(
                f"`--base` cannot change the target of {delivery.pull_request_url}.",
                f"rebase the branch {branch_name}, and change the target on the forge.",
            )

    def _has_added_commits(self, delivery: Delivery, advanced_head: str | None) -> bool:
        """Return whether rebuilding `delivery` would drop commits. Raise OrchestratorError if a flag requires that."""
        if not (advanced_head or delivery.is_appended_head(self.repo, delivery.commit)):
            return False
        if self.subject or self.base_branch not in (None, delivery.base_branch):
            flag = "--message" if self.subject else "--base"
            raise OrchestratorError(
                f"the branch {delivery.branch} has later commits, so `{flag}` cannot change the delivered commit.",
                "change it with `git rebase --interactive`.",
            )
        if delivery.source_commit != self.source.head_commit:
            message = f"The branch {delivery.branch} has later commits, so it is not rebuilt from the loop's new head."
            self.options.emit(Notice(message))
        return True

    def _is_current(self, delivery: Delivery, *, is_in_place: bool) -> bool:
        """Return whether `delivery` is what this command would build."""
        if self.subject or delivery.source_commit != self.source.head_commit:
            return False
        if not self.repo.git.resolve_object(delivery.commit):
            return False
        if is_in_place:
            return branch.is_delivered_in_place(self.repo, delivery) or delivery.base_commit == self.source.base_commit
        if self.base_branch and self.base_branch != delivery.base_branch:
            return False
        if self.base_branch and resolve_base(self.source, self.base_branch) != delivery.base_commit:
            return False
        if delivery.is_in_place:
            return False  # It can have the user's later commits.
        return not (self._has_remote and find_unpushed_loops(self.repo, delivery.base_commit).commits)

    @cached_property
    def _has_remote(self) -> bool:
        return bool(self.repo.git.list_refs("--count=1", "refs/remotes"))

    def _build_independent_delivery(self, branch_name: str) -> Delivery:
        """Build the delivery on a base that has no unpushed commits of other loops."""
        source = self.source
        self.base_branch = self.base_branch or (self.delivery.base_branch if self.delivery else None)
        base = resolve_base(source, self.base_branch)
        earlier_loops = find_unpushed_loops(self.repo, base)
        if base is None or not earlier_loops.commits:
            return self._build_delivery(base, branch_name)
        loop_names = format_paths(earlier_loops.loop_ids)
        try:
            clean_base = remove_loop_commits(self.repo, base, earlier_loops)
            delivery = self._build_delivery(clean_base, branch_name)
        except (MergeConflictError, CheckFailedError) as error:
            if self._has_remote:
                raise OrchestratorError(
                    f'"{source.id}" depends on the unpushed commits of {loop_names}. Without them, {error.message}',
                    f"finish that work first, then run `orchestrator finish {source.id} --base ITS-BRANCH`.",
                ) from error
            self.source = source
            self.options.emit(Notice(f"The branch also has the commits of {loop_names}, on which it depends."))
            return self._build_delivery(base, branch_name)
        if clean_base != base:
            self.options.emit(Notice(f"Not on the branch: the commits of earlier loops ({loop_names})."))
        return delivery

    def _build_delivery(self, base: str | None, branch_name: str) -> Delivery:
        previous = self.delivery
        test_paths = self._prover.select_evidence_tests(self.source)
        self.source = source = self.source.with_tests(test_paths).with_base(base)
        history = self._build_history(source, branch_name)
        self._report_agent_commits()
        commit = history.head_commit
        if commit is None or commit == base:
            raise OrchestratorError(
                f'"{source.id}" changed nothing, so there is nothing to send.', "no action is needed."
            )
        previous_heads = previous.branch_heads if previous else ()
        return Delivery(
            name=self._record_name,
            id=source.id,
            state_path=source.state_path,
            source_commit=source.head_commit,
            start_commit=source.base_commit,
            base_commit=base,
            base_branch=self.base_branch,
            branch=branch_name,
            branch_heads=(*previous_heads, commit),
            managed_commits=tuple(history.managed_commits),
            proof=self._prover.prove_commit(source, commit),
            follow_ups=tuple(self.follow_ups.ended),
            pull_request_url=previous.pull_request_url if previous else None,
        )

    def _report_agent_commits(self) -> None:
        for commit in self.source.agent_commits:
            label = self.repo.git("log", "-1", "--no-show-signature", "--format=%h (%s)", commit.id)
            message = f"The commit {label} was made in the agent's turn, so it is squashed into the delivered commit."
            self.options.emit(Notice(message))

    def _report_uncommitted_tests(self, delivery: Delivery) -> None:
        proof = self.source.state.proof
        if not (proof and proof.uncommitted_test_paths):
            return
        delivered_paths = set(self.repo.list_changed_paths(delivery.base_commit, delivery.commit))
        if paths := [path for path in proof.uncommitted_test_paths if path in delivered_paths]:
            self.options.emit(Notice(f"The branch has your uncommitted tests, as evidence: {', '.join(paths)}."))
        if paths := [path for path in proof.uncommitted_test_paths if path not in delivered_paths]:
            self.options.emit(Notice(f"Not on the branch: your uncommitted {format_paths(paths)}."))

    def _build_history(self, source: DeliverySource, branch_name: str) -> HistoryBuilder:
        """Build the commits of `source` on its `delivery_base`.

        If the pre-commit hook rejects one, a follow-up loop fixes the tree, and all specs collapse into one.
        """
        base = source.delivery_base
        specs = build_commit_specs(source)
        while True:
            try:
                with self._open_hook_runner(specs[-1].tree, branch_name) as hook_runner:
                    history = HistoryBuilder(source, partial(self._create_commit, hook_runner), base)
                    history.add_commits(specs)
                    return history
            except HookRejectedError as error:
                if error.hook_name != "pre-commit":
                    raise OrchestratorError(
                        f"your {error.hook_name} hook rejected the commit message: {error.output}",
                        'set the subject with `--message "..."`.',
                    ) from error
                tree = (
                    specs[-1].tree
                    if specs[-1].source_commit == source.head_commit
                    else build_delivery_tree(source, source.head_commit)
                )
                if fix := self._fix_rejected_tree(base, tree, error.output):
                    specs = [CommitSpec(source.state, source.head_commit, source.strip_records(fix.head_commit))]

    def _fix_rejected_tree(self, base: str | None, tree: str, hook_output: str) -> DeliverySource | None:
        finding = Finding("The repository's pre-commit hook rejects the changes", hook_output, key=HOOK_FINDING_KEY)
        self.options.emit(Notice(f"{finding.summary}, so the agent is asked to fix that."))
        start_commit = commit_tree(self.repo, [base], tree, "Changes before the pre-commit fix\n")
        return self.follow_ups.run_follow_up(start_commit, [finding])

    def _create_commit(self, hook_runner: HookRunner | None, parent: str | None, tree: str, state: LoopState) -> str:
        style = self.subject_style
        message = self._build_message(state, style)
        if hook_runner:
            tree = hook_runner.run_pre_commit(parent, tree)
            try:
                message = hook_runner.run_message_hooks(message)
            except HookRejectedError:
                if style.is_conventional:
                    raise
                # A new repository can enforce Conventional Commits before its history shows that style.
                message = self._build_message(state, style._replace(is_conventional=True))
                message = hook_runner.run_message_hooks(message)
        return commit_tree(self.repo, [parent], tree, message)

    def _build_message(self, state: LoopState, style: SubjectStyle) -> str:
        if state.definition.context.delivery_record is not None:
            subject = style.format_subject("Address CI and review findings")
            return build_commit_message(state, subject, self._record_name, evidence=())
        subject = self.subject or style.format_subject(build_title(state))
        evidence = state.proof.evidence if state.proof else ()
        message = build_commit_message(state, subject, self._record_name, evidence)
        return redact_paths(create_masker(self.repo, state.definition.secrets).mask_user_text(message), self.repo)

    @contextmanager
    def _open_hook_runner(self, tree: str, branch_name: str) -> Iterator[HookRunner | None]:
        """Yield a runner for the repository's commit hooks, or None if it has none."""
        # Husky keeps its hooks in an ignored directory, which the loop's worktree may lack.
        repo = next(filter(has_commit_hooks, (self.source.repo, self.repo)), None)
        if repo is None:
            yield None
            return
        options = self.options
        with (
            open_session(
                repo, self.source.id, options.emit, options.cancellation, excluded_variables=options.excluded_variables
            ) as session,
            open_hook_runner(session, tree, branch_name) as hook_runner,
        ):
            yield hook_runner
