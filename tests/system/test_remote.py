"""Fetch and push, against a bare repository. `make test-versions` runs these with the oldest and the newest git."""

import base64
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from orchestrator.system.git import remote
from orchestrator.system.git.command import GitError
from orchestrator.system.git.repo import Repo
from tests.support.project import Project, is_alive, wait_until, write_executable

MAIN = "refs/heads/main"


@pytest.fixture
def origin(project):
    project.git("clone", "--quiet", "--bare", ".", "../origin.git")
    project.git("remote", "add", "origin", str(project.external_directory / "origin.git"))
    return Project(project.external_directory / "origin.git", project.external_directory)


@pytest.fixture
def repo(project, origin):
    with Repo.discover(project.root) as repo:
        yield repo


@pytest.fixture
def upstream_commit(origin):
    """Advance the origin's main branch by one tagged commit, and return that commit."""
    commit = origin.git("commit-tree", "-p", "main", "-m", "Upstream", "main^{tree}")
    origin.git("update-ref", MAIN, commit)
    origin.git("tag", "v1", commit)
    return commit


@pytest.fixture
def http_origin(project, origin):
    """Point the origin at a loopback server that answers 401, and keeps the passwords that it receives."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if header := self.headers.get("Authorization"):
                server.passwords.append(base64.b64decode(header.split()[1]).decode().partition(":")[2])
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="test"')
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.passwords = []
        server.url = f"http://127.0.0.1:{server.server_port}"
        project.git("remote", "set-url", "origin", f"{server.url}/app.git")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_refs_resolve_head_and_omit_missing_names(repo, upstream_commit):
    assert remote.list_refs(repo, "origin", "HEAD", MAIN, "refs/heads/missing") == {"HEAD": MAIN, MAIN: upstream_commit}


def test_fetch_downloads_commit_without_tags(project, repo, upstream_commit):
    remote.fetch_ref(repo, "origin", f"{MAIN}:refs/remotes/origin/main")

    assert project.git("rev-parse", "FETCH_HEAD") == upstream_commit
    assert project.git("tag") == ""


def test_fetch_error_names_missing_ref(repo):
    with pytest.raises(GitError, match=r"`git fetch` failed: .*refs/heads/missing"):
        remote.fetch_ref(repo, "origin", "refs/heads/missing")


def test_push_reports_whether_the_ref_moved(project, repo, origin):
    project.commit({"notes": "1\n"})

    assert remote.push_ref(repo, "origin", f"HEAD:{MAIN}") == "pushed"
    assert origin.git("rev-parse", "main") == project.git("rev-parse", "HEAD")
    assert remote.push_ref(repo, "origin", f"HEAD:{MAIN}") == "up-to-date"


def test_push_is_not_forced_by_default(project, repo, origin, upstream_commit):
    project.commit({"notes": "1\n"})

    with pytest.raises(GitError, match=r"`git push` failed: \[rejected\]"):
        remote.push_ref(repo, "origin", f"HEAD:{MAIN}")

    assert origin.git("rev-parse", "main") == upstream_commit


def test_push_is_forced_only_with_current_lease(project, repo, upstream_commit):
    stale_commit = project.git("rev-parse", "HEAD")
    project.commit({"notes": "1\n"})

    with pytest.raises(GitError, match="stale info"):
        remote.push_ref(repo, "origin", f"HEAD:{MAIN}", lease=f"{MAIN}:{stale_commit}")

    assert remote.push_ref(repo, "origin", f"HEAD:{MAIN}", lease=f"{MAIN}:{upstream_commit}") == "pushed"


def test_push_error_reports_declining_hook(repo, origin):
    write_executable(origin.root / "hooks/pre-receive", "exit 1")

    with pytest.raises(GitError, match="pre-receive hook declined"):
        remote.push_ref(repo, "origin", "HEAD:refs/heads/topic")


def test_push_to_missing_repository_fails(project, repo):
    project.git("remote", "set-url", "origin", str(project.external_directory / "missing.git"))

    with pytest.raises(GitError, match=r"`git push` failed: .*missing\.git"):
        remote.push_ref(repo, "origin", f"HEAD:{MAIN}")


def test_timeout_terminates_transport_process(project, repo, monkeypatch):
    transport = write_executable(
        project.external_directory / "transport", f'echo $$ > "{project.external_directory}/pid"; exec sleep 60'
    )
    project.git("config", "remote.origin.uploadpack", str(transport))
    monkeypatch.setattr(remote, "TRANSFER_TIMEOUT_SECONDS", 1.0)

    with pytest.raises(GitError, match="timed out"):
        remote.fetch_ref(repo, "origin", MAIN)

    transport_pid = project.wait_for_file("pid")
    wait_until(lambda: not is_alive(transport_pid), 10)


def test_missing_credentials_fail_without_prompt(repo, http_origin):
    with pytest.raises(GitError, match="terminal prompts disabled"):
        remote.fetch_ref(repo, "origin", MAIN)


def test_token_is_sent_to_matching_origin(repo, http_origin):
    with pytest.raises(GitError) as raised:
        remote.fetch_ref(repo, "origin", MAIN, remote.Credentials(http_origin.url, "forge-token"))

    assert set(http_origin.passwords) == {"forge-token"}
    assert "forge-token" not in raised.value.message


def test_token_is_not_sent_to_another_origin(repo, http_origin):
    with pytest.raises(GitError):
        remote.fetch_ref(repo, "origin", MAIN, remote.Credentials("https://forge.example.invalid", "forge-token"))

    assert http_origin.passwords == []
