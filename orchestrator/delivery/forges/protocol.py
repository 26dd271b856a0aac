"""The interface of a forge. It deliberately has no operation that merges."""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple, Protocol

JobState = Literal["pending", "passed", "skipped", "failed"]


class PullRequest(NamedTuple):
    number: int
    url: str
    title: str  # Excludes the prefix that marks a draft.
    body: str
    is_draft: bool
    node_id: str = ""  # GitHub's GraphQL id.


class Job(NamedTuple):
    name: str
    state: JobState
    fetch_log: Callable[[], str]  # Returns the log, or any summary that the forge has. Called only for a failed job.


class Comment(NamedTuple):
    key: str  # Unique within the pull request.
    author: str  # The argument for `Forge.has_write_access`.
    text: str
    location: str = ""  # `path:line`, for a comment on the diff.


class Forge(Protocol):
    def find_pull_request(self, branch: str) -> PullRequest | None:
        """Return the open pull request from `branch` of this repository, ignoring forks."""

    def open_pull_request(self, branch: str, base_branch: str, title: str, body: str) -> PullRequest:
        """Open a draft that merges `branch` into `base_branch`."""

    def update_pull_request(self, pull_request: PullRequest, body: str, *, draft: bool) -> None:
        """Set the body and the draft status of `pull_request`."""

    def iter_jobs(self, pull_request: PullRequest, commit: str) -> Iterator[Job]:
        """Yield the latest run of each CI job for `commit`."""

    def iter_comments(self, pull_request: PullRequest) -> Iterator[Comment]:
        """Yield the comments of all authors, except approvals and the forge's system notes."""

    def has_write_access(self, author: str) -> bool:
        """Return whether `author` can push to the repository."""
