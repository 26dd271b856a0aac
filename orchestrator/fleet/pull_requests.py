"""Open the pull request of a finished loop from a worker's clone, for `fleet submit --pr`."""

from orchestrator.delivery import record
from orchestrator.delivery.finish import Finisher
from orchestrator.delivery.follow_up import FollowUpStopped
from orchestrator.delivery.forges.registry import resolve_remote
from orchestrator.delivery.pull_request import PullRequestPublisher
from orchestrator.delivery.source import load_source
from orchestrator.runtime.launcher import LoopOptions
from orchestrator.store.locations import StateFileLocation
from orchestrator.store.redaction import create_masker
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.git import remote as git_remote
from orchestrator.system.git.repo import Repo


def deliver_loop(repo: Repo, loop_id: str, forge: str | None, options: LoopOptions) -> record.Delivery | None:
    """Finish `loop_id` and open or update its pull request. Return None if the loop has nothing to deliver.

    The remote's delivery record is fetched first, so that any worker can retry this.
    """
    work = load_source(StateFileLocation(loop_id, repo))
    if work is None:
        return None
    remote = resolve_remote(repo, forge or options.config.forge)
    record_ref = record.RECORD_REF_PREFIX + record.get_record_name(work)
    git_remote.fetch_ref(repo, remote.name, f"+HEAD:refs/remotes/{remote.name}/default")
    if git_remote.list_refs(repo, remote.name, record_ref):
        git_remote.fetch_ref(repo, remote.name, f"+{record_ref}:{record_ref}")
    # The record does not contain the delivered commits.
    if delivery := record.read_delivery(repo, record_ref):
        branch_ref = f"refs/heads/{delivery.branch}"
        if git_remote.list_refs(repo, remote.name, branch_ref):
            git_remote.fetch_ref(repo, remote.name, branch_ref)
    finisher = Finisher(repo, work, options)
    try:
        finisher.deliver_source(None, in_place=False)
    except FollowUpStopped as error:
        # A follow-up loop is not run here: its calls would be unrecorded and outside the fleet's budget.
        hint = "fetch the loop's branch, and run `orchestrator finish --pr` there."
        raise OrchestratorError("the worker's pre-commit hook rejected the commit.", hint) from error
    secrets = create_masker(repo, work.state.definition.secrets, {"FORGE_TOKEN": remote.token})
    sender = PullRequestPublisher(finisher, remote, secrets)
    sender.publish_delivery()
    git_remote.push_ref(
        repo, remote.name, f"{record_ref}:{record_ref}", remote.credentials
    )  # The record now has the URL.
    return sender.delivery
