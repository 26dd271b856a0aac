"""The client for GitLab, where a pull request is a merge request and a `Draft:` title prefix marks a draft."""

import re
from collections.abc import Iterator
from functools import partial
from operator import itemgetter
from typing import Any
from urllib.parse import quote

from orchestrator.delivery.forges.http_client import ApiError, HttpClient
from orchestrator.delivery.forges.protocol import Comment, Forge, Job, JobState, PullRequest

DEVELOPER_ACCESS_LEVEL = 30  # The lowest level that can push.
_DRAFT_PREFIX = re.compile(r"(Draft:|\[Draft\]|\(Draft\))\s*", re.IGNORECASE)
_JOB_STATES: dict[str, JobState] = {"success": "passed", "failed": "failed", "canceled": "failed", "skipped": "skipped"}


class GitLab(Forge):
    def __init__(self, client: HttpClient) -> None:
        self._client = client

    def find_pull_request(self, branch: str) -> PullRequest | None:
        for item in self._client.iter_items(f"/merge_requests?state=opened&source_branch={quote(branch, safe='')}"):
            if item.get("source_project_id") == item.get("target_project_id"):
                return _parse_pull_request(item)
        return None

    def open_pull_request(self, branch: str, base_branch: str, title: str, body: str) -> PullRequest:
        fields = {
            "source_branch": branch,
            "target_branch": base_branch,
            "title": f"Draft: {title}",
            "description": body,
        }
        return _parse_pull_request(self._client.request_json("POST", "/merge_requests", fields))

    def update_pull_request(self, pull_request: PullRequest, body: str, *, draft: bool) -> None:
        title = f"Draft: {pull_request.title}" if draft else pull_request.title
        fields = {"title": title, "description": body}
        self._client.request_json("PUT", f"/merge_requests/{pull_request.number}", fields)

    def iter_jobs(self, pull_request: PullRequest, commit: str) -> Iterator[Job]:
        pipelines = self._client.iter_items(f"/merge_requests/{pull_request.number}/pipelines?per_page=100")
        commit_pipelines = [pipeline for pipeline in pipelines if pipeline["sha"] == commit]
        if not commit_pipelines:
            return
        pipeline = max(commit_pipelines, key=itemgetter("id"))
        state = _JOB_STATES.get(pipeline["status"], "pending")
        failed_jobs = list(self._iter_failed_jobs(pipeline["id"])) if state == "failed" else []
        # The pipeline itself counts as a job: with an invalid configuration, it fails without any failed job.
        yield from failed_jobs or [Job("the pipeline", state, lambda: str(pipeline.get("web_url", "")))]

    def iter_comments(self, pull_request: PullRequest) -> Iterator[Comment]:
        for discussion in self._client.iter_items(f"/merge_requests/{pull_request.number}/discussions?per_page=100"):
            for note in discussion["notes"]:
                if note.get("system") or note.get("resolved"):
                    continue
                position = note.get("position") or {}
                location = f"{position['new_path']}:{position.get('new_line') or ''}" if "new_path" in position else ""
                yield Comment(f"note-{note['id']}", str(note["author"]["id"]), note["body"], location)

    def has_write_access(self, author: str) -> bool:
        try:
            member = self._client.request_json("GET", f"/members/all/{author}")
        except ApiError as error:
            if error.status not in (403, 404):
                raise
            return False
        return bool(member["access_level"] >= DEVELOPER_ACCESS_LEVEL)

    def _iter_failed_jobs(self, pipeline_id: int) -> Iterator[Job]:
        for endpoint in ("jobs", "bridges"):
            for job in self._client.iter_items(f"/pipelines/{pipeline_id}/{endpoint}?per_page=100"):
                if job["status"] == "failed" and not job.get("allow_failure"):
                    yield Job(job["name"], "failed", partial(self._client.fetch_log, f"/jobs/{job['id']}/trace"))


def _parse_pull_request(item: dict[str, Any]) -> PullRequest:
    match = _DRAFT_PREFIX.match(item["title"])
    title = item["title"][match.end() :] if match else item["title"]
    return PullRequest(item["iid"], item["web_url"], title, item.get("description") or "", is_draft=bool(match))
