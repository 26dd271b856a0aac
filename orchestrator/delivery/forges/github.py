"""The client for GitHub and GitHub Enterprise Server."""

from collections.abc import Iterator
from functools import partial
from typing import Any
from urllib.parse import quote

from orchestrator.delivery.forges.http_client import ApiError, HttpClient
from orchestrator.delivery.forges.protocol import Comment, Forge, Job, JobState, PullRequest
from orchestrator.system.errors import OrchestratorError

_JOB_STATES: dict[str, JobState] = {
    "success": "passed",
    "neutral": "passed",
    "skipped": "skipped",
    "pending": "pending",
}
_IGNORED_REVIEW_STATES = ("APPROVED", "PENDING", "DISMISSED")


class GitHub(Forge):
    def __init__(self, client: HttpClient, owner: str, graphql_url: str) -> None:
        self._client = client
        self._owner = owner
        self._graphql_url = graphql_url

    def find_pull_request(self, branch: str) -> PullRequest | None:
        head = quote(f"{self._owner}:{branch}", safe="")
        items = self._client.iter_items(f"/pulls?state=open&head={head}")
        return next(map(_parse_pull_request, items), None)

    def open_pull_request(self, branch: str, base_branch: str, title: str, body: str) -> PullRequest:
        fields = {"head": branch, "base": base_branch, "title": title, "body": body}
        try:
            return _parse_pull_request(self._client.request_json("POST", "/pulls", {**fields, "draft": True}))
        except ApiError as error:
            if error.status != 422 or "draft" not in error.message.lower():
                raise
        # Some GitHub billing plans do not support drafts.
        return _parse_pull_request(self._client.request_json("POST", "/pulls", fields))

    def update_pull_request(self, pull_request: PullRequest, body: str, *, draft: bool) -> None:
        if body != pull_request.body:
            self._client.request_json("PATCH", f"/pulls/{pull_request.number}", {"body": body})
        if draft == pull_request.is_draft:
            return
        mutation = "convertPullRequestToDraft" if draft else "markPullRequestReadyForReview"
        query = f"mutation($id: ID!) {{ {mutation}(input: {{pullRequestId: $id}}) {{ clientMutationId }} }}"
        payload = {"query": query, "variables": {"id": pull_request.node_id}}
        errors = self._client.request_json("POST", self._graphql_url, payload).get("errors")
        if errors and not draft:
            raise OrchestratorError(
                f"GitHub did not mark {pull_request.url} as ready for review: {errors[0].get('message')}",
                "mark it as ready on GitHub.",
            )

    def iter_jobs(self, pull_request: PullRequest, commit: str) -> Iterator[Job]:
        # Actions reports check runs and other CI services report statuses. The two lists are disjoint.
        for run in self._client.iter_items(f"/commits/{commit}/check-runs?per_page=100", "check_runs"):
            state = _JOB_STATES.get(run["conclusion"], "failed") if run["status"] == "completed" else "pending"
            yield Job(run["name"], state, partial(self._fetch_log, run))
        for status in self._client.iter_items(f"/commits/{commit}/status?per_page=100", "statuses"):
            yield Job(status["context"], _JOB_STATES.get(status["state"], "failed"), partial(describe_status, status))

    def iter_comments(self, pull_request: PullRequest) -> Iterator[Comment]:
        paths_by_kind = {
            "issue": f"/issues/{pull_request.number}/comments",
            "review": f"/pulls/{pull_request.number}/reviews",
            "line": f"/pulls/{pull_request.number}/comments",
        }
        for kind, path in paths_by_kind.items():
            for item in self._client.iter_items(f"{path}?per_page=100"):
                if item.get("body") and item.get("user") and item.get("state") not in _IGNORED_REVIEW_STATES:
                    location = f"{item['path']}:{item.get('line') or ''}" if "path" in item else ""
                    yield Comment(f"{kind}-{item['id']}", item["user"]["login"], item["body"], location)

    def has_write_access(self, author: str) -> bool:
        # A comment's `author_association` is not used, because it implies no permission.
        try:
            response = self._client.request_json("GET", f"/collaborators/{quote(author, safe='')}/permission")
        except ApiError as error:
            if error.status not in (403, 404):
                raise
            return False
        return response["permission"] in ("admin", "maintain", "write")

    def _fetch_log(self, check_run: dict[str, Any]) -> str:
        """Return the log of the Actions job that shares the id of `check_run`, or else its output and annotations."""
        if log := self._client.fetch_log(f"/actions/jobs/{check_run['id']}/logs"):
            return log
        output = check_run.get("output") or {}
        lines = [output.get(key) for key in ("title", "summary", "text")]
        if output.get("annotations_count"):
            for annotation in self._client.iter_items(f"/check-runs/{check_run['id']}/annotations"):
                lines.append(f"{annotation['path']}:{annotation['start_line']}: {annotation['message']}")
        return "\n".join(filter(None, lines))


def describe_status(status: dict[str, Any]) -> str:
    """Return the description and URL of a commit `status`. An external CI service provides no log."""
    return "\n".join(filter(None, (status.get("description"), status.get("target_url"))))


def _parse_pull_request(item: dict[str, Any]) -> PullRequest:
    return PullRequest(
        number=item["number"],
        url=item["html_url"],
        title=item["title"],
        body=item.get("body") or "",
        is_draft=bool(item.get("draft")),
        node_id=item.get("node_id", ""),
    )
