"""The client for Gitea and Forgejo, where a title that starts with `WIP:` marks a draft."""

import re
from collections.abc import Iterator
from functools import cached_property, partial
from itertools import count
from typing import Any

from orchestrator.delivery.forges.github import describe_status
from orchestrator.delivery.forges.http_client import HttpClient
from orchestrator.delivery.forges.protocol import Comment, Forge, Job, JobState, PullRequest
from orchestrator.system.errors import OrchestratorError

_DRAFT_PREFIX = re.compile(r"(WIP:|\[WIP\])\s*", re.IGNORECASE)
_JOB_STATES: dict[str, JobState] = {
    "success": "passed",
    "warning": "passed",
    "skipped": "skipped",
    "pending": "pending",
}


class Gitea(Forge):
    def __init__(self, client: HttpClient) -> None:
        self._client = client

    def find_pull_request(self, branch: str) -> PullRequest | None:
        # The API ignores a filter on the head branch, and a fork can have a branch of the same name.
        for item in self._client.iter_items("/pulls?state=open&limit=50"):
            if item["head"]["ref"] == branch and item["head"].get("repo_id") == item["base"].get("repo_id"):
                return _parse_pull_request(item)
        return None

    def open_pull_request(self, branch: str, base_branch: str, title: str, body: str) -> PullRequest:
        fields = {"head": branch, "base": base_branch, "title": f"WIP: {title}", "body": body}
        return _parse_pull_request(self._client.request_json("POST", "/pulls", fields))

    def update_pull_request(self, pull_request: PullRequest, body: str, *, draft: bool) -> None:
        title = f"WIP: {pull_request.title}" if draft else pull_request.title
        self._client.request_json("PATCH", f"/pulls/{pull_request.number}", {"title": title, "body": body})

    def iter_jobs(self, pull_request: PullRequest, commit: str) -> Iterator[Job]:
        # The response's combined state and total count cover only one page, so pages are read until one is empty.
        for page in count(1):
            response = self._client.request_json("GET", f"/commits/{commit}/status?limit=50&page={page}")
            if not response.get("statuses"):
                return
            for status in response["statuses"]:
                state = _JOB_STATES.get(status["status"], "failed")
                yield Job(status["context"], state, partial(self._fetch_log, commit, status))

    def iter_comments(self, pull_request: PullRequest) -> Iterator[Comment]:
        for item in self._client.iter_items(f"/issues/{pull_request.number}/comments"):
            yield Comment(f"issue-{item['id']}", item["user"]["login"], item["body"])
        reviews_path = f"/pulls/{pull_request.number}/reviews"
        for review in self._client.iter_items(f"{reviews_path}?limit=50"):
            if review["state"] == "PENDING" or review.get("dismissed") or not review.get("user"):
                continue
            if review["body"] and review["state"] != "APPROVED":
                yield Comment(f"review-{review['id']}", review["user"]["login"], review["body"])
            if review.get("comments_count"):
                for item in self._client.iter_items(f"{reviews_path}/{review['id']}/comments"):
                    location = f"{item['path']}:{item['position']}"
                    yield Comment(f"line-{item['id']}", item["user"]["login"], item["body"], location)

    def has_write_access(self, author: str) -> bool:
        return author in self._assignee_logins

    @cached_property
    def _assignee_logins(self) -> set[str]:
        """The users with write access. Any writer can list assignees, but only an admin can query permissions."""
        return {user["login"] for user in self._client.iter_items("/assignees")}

    def _fetch_log(self, commit: str, status: dict[str, Any]) -> str:
        client = self._client
        try:
            runs = list(client.iter_items(f"/actions/runs?head_sha={commit}", "workflow_runs"))
            jobs = [job for run in runs for job in client.iter_items(f"/actions/runs/{run['id']}/jobs", "jobs")]
        except OrchestratorError:  # Actions is disabled, or this version lacks the endpoint.
            jobs = []
        failed_jobs = [job for job in jobs if job.get("conclusion") == "failure" and job["name"] in status["context"]]
        logs = [client.fetch_log(f"/actions/jobs/{job['id']}/logs") for job in failed_jobs]
        return "\n".join([describe_status(status), *logs])


def _parse_pull_request(item: dict[str, Any]) -> PullRequest:
    match = _DRAFT_PREFIX.match(item["title"])
    title = item["title"][match.end() :] if match else item["title"]
    return PullRequest(item["number"], item["html_url"], title, item["body"], is_draft=bool(match))
