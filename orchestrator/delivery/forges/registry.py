"""Resolve a git remote to its forge and an access token."""

import os
import re
import subprocess
from dataclasses import dataclass, field
from urllib.parse import quote, unquote, urlsplit

from orchestrator.delivery.forges.gitea import Gitea
from orchestrator.delivery.forges.github import GitHub
from orchestrator.delivery.forges.gitlab import GitLab
from orchestrator.delivery.forges.http_client import HttpClient, WaitFunction
from orchestrator.delivery.forges.protocol import Forge
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.git.remote import Credentials
from orchestrator.system.git.repo import Repo

_TOKEN_VARIABLES_BY_FORGE = {
    "github": ("GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN"),
    "gitlab": ("GITLAB_TOKEN",),
    "gitea": ("GITEA_TOKEN", "FORGEJO_TOKEN"),
}
TOKEN_VARIABLES = tuple(name for names in _TOKEN_VARIABLES_BY_FORGE.values() for name in names)
_TOKEN_COMMANDS = {
    "github": ("gh", "auth", "token", "--hostname"),
    "gitlab": ("glab", "config", "get", "token", "--host"),
}
_HOST_PATTERNS = {"github": "github", "gitlab": "gitlab", "gitea": "gitea|forgejo|codeberg"}
_SCP_STYLE_URL = re.compile(r"(?:[^@/]+@)?([^:/]+):(?!//)(.+)")


@dataclass(frozen=True)
class Remote:
    """A git remote that is hosted on a forge."""

    name: str
    forge_name: str
    web_origin: str  # For example, https://example.com.
    repository_path: str  # For example, team/app.
    token: str = field(repr=False)

    @property
    def credentials(self) -> Credentials:
        return Credentials(self.web_origin, self.token)

    def create_forge(self, wait: WaitFunction) -> Forge:
        """Create the client for this remote's forge. It calls `wait` to sleep before a retry."""
        if self.forge_name == "gitlab":
            base_url = f"{self.web_origin}/api/v4/projects/{quote(self.repository_path, safe='')}"
            return GitLab(HttpClient(base_url, ("PRIVATE-TOKEN", self.token), wait))

        *path_prefix, owner, repository = self.repository_path.split("/")
        auth_header = ("Authorization", f"Bearer {self.token}")
        if self.forge_name == "gitea":
            base_url = "/".join([self.web_origin, *path_prefix, "api/v1/repos", owner, repository])
            return Gitea(HttpClient(base_url, auth_header, wait))

        if self.web_origin == "https://github.com":
            rest_url = "https://api.github.com"
            graphql_url = "https://api.github.com/graphql"
        else:
            rest_url = f"{self.web_origin}/api/v3"
            graphql_url = f"{self.web_origin}/api/graphql"
        return GitHub(HttpClient(f"{rest_url}/repos/{owner}/{repository}", auth_header, wait), owner, graphql_url)


def resolve_remote(repo: Repo, forge_name: str | None) -> Remote:
    """Resolve `origin`, or else the first remote. Without `forge_name`, infer the forge from the host name.

    Raise OrchestratorError if no pull request could be opened, so that callers can fail before any agent call.
    """
    remote_names = repo.git("remote").split()
    if not remote_names:
        raise OrchestratorError("this repository has no remote.", "add one with `git remote add origin URL`.")
    name = "origin" if "origin" in remote_names else remote_names[0]
    web_origin, repository_path, password = _parse_url(name, repo.git("config", f"remote.{name}.url"))
    host = urlsplit(web_origin).netloc
    forge_name = forge_name or _infer_forge_name(host)
    token = (
        _read_environment_token(forge_name)
        or _read_cli_token(forge_name, host)
        or password
        or _read_credential_helper_token(repo, f"{web_origin}/{repository_path}.git")
    )
    if not re.fullmatch(r"[!-~]+", token):
        variable = _TOKEN_VARIABLES_BY_FORGE[forge_name][0]
        raise OrchestratorError(f"there is no usable token for {host}.", f"set {variable}.")
    return Remote(name, forge_name, web_origin, repository_path, token)


def _parse_url(remote_name: str, url: str) -> tuple[str, str, str]:
    """Split `url` into its web origin, its repository path and its password, which may be empty."""
    if match := _SCP_STYLE_URL.fullmatch(url):
        url = f"ssh://{match[1]}/{match[2]}"
    parts = urlsplit(url)
    path = parts.path.strip("/").removesuffix(".git")
    if not parts.hostname or "/" not in path:
        raise OrchestratorError(
            f"the URL of the remote {remote_name} does not name a repository on a forge.",
            "omit `--pr`, and push the branch yourself.",
        )
    if parts.scheme in ("http", "https"):
        host = parts.netloc.rpartition("@")[2].lower()
        return f"{parts.scheme}://{host}", path, unquote(parts.password or "")
    host = re.sub(r"^(alt)?ssh[.]", "", parts.hostname)
    return f"https://{host}", path, ""


def _infer_forge_name(host: str) -> str:
    for forge_name, pattern in _HOST_PATTERNS.items():
        if re.search(pattern, host):
            return forge_name
    raise OrchestratorError(f"the forge of {host} is unknown.", "add `--forge` with github, gitlab or gitea.")


def _read_environment_token(forge_name: str) -> str:
    for variable in _TOKEN_VARIABLES_BY_FORGE[forge_name]:
        if token := os.environ.get(variable):
            return token.strip()
    return ""


def _read_cli_token(forge_name: str, host: str) -> str:
    if forge_name not in _TOKEN_COMMANDS:
        return ""
    args = [*_TOKEN_COMMANDS[forge_name], host]
    try:
        stdout = subprocess.check_output(
            args, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, timeout=20, text=True
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    return stdout.strip()


def _read_credential_helper_token(repo: Repo, url: str) -> str:
    try:
        output = repo.git("credential", "fill", stdin=f"url={url}\n\n".encode(), env={"GIT_ASKPASS": ""})
    except OrchestratorError:
        return ""
    return next((line.removeprefix("password=") for line in output.split("\n") if line.startswith("password=")), "")
