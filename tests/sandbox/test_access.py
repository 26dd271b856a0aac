"""Tests of the files and hosts that a sandboxed command can access."""

import os
import shlex
import socket
import subprocess
from pathlib import Path

import pytest

from tests.sandbox.conftest import run_http_server
from tests.support.project import FIX_ALL

pytestmark = pytest.mark.sandbox


def assert_access(project, allowed=(), denied=(), flags=()):
    """Assert that the agent's `allowed` commands succeed, and that its `denied` commands fail."""
    expected = dict.fromkeys(allowed, True) | dict.fromkeys(denied, False)
    assert project.try_commands(list(expected), *flags) == expected, (project.output_directory / "log").read_text()


def test_only_worktree_and_private_tmp_are_writable(project_per_user):
    project_per_user.configure("cap: 1")
    git_directory = project_per_user.root / ".git"  # The `.git` in an isolated checkout is the agent's own.
    private_path = f"/tmp/private-{project_per_user.external_directory.name}-{os.getpid()}"

    assert_access(
        project_per_user,
        allowed=["touch new", 'touch "$TMPDIR/a"', f"touch {private_path}", "git status && git diff && git log"],
        denied=[
            'touch "$HOME/a"',
            "echo >> plan/current/loop-state-validate.md",
            "rm plan/current/loop-state-validate.md",
            "mv plan elsewhere",
            "touch planifest-overrides/new",
            f"echo >> {git_directory}/config",
            f"touch {git_directory}/hooks/pre-commit",
            f"touch {git_directory}/commondir",
            f"git --git-dir {git_directory} branch other",
            f"mv {git_directory} {git_directory}-moved",
            *([f"touch {project_per_user.root}/new"] if project_per_user.flags else []),
        ],
    )

    assert not Path(private_path).exists()


def test_credentials_private_state_and_processes_are_hidden(project_per_user):
    home = Path.home()
    for path in (".ssh/id", ".netrc", ".codex/auth.json", "diary/today", "visible"):
        (home / path).parent.mkdir(exist_ok=True)
        (home / path).write_text("needle")
    with subprocess.Popen(["sleep", "600"]) as other_process, socket.socket(socket.AF_UNIX) as unix_socket:
        address = f"/tmp/socket-{other_process.pid}"
        unix_socket.bind(address)
        try:
            assert_access(
                project_per_user,
                allowed=["grep needle ~/visible", 'grep Goal "$ORCHESTRATOR_PROMPT_FILE"'],
                denied=[
                    *(f"grep -r needle ~/{path}" for path in (".ssh", ".netrc", ".codex", "diary")),
                    "grep -r needle ~/.local/state/orchestrator/private",
                    'test -e "$(git rev-parse --git-dir)/orchestrator/lock"',
                    f"test -e /proc/{other_process.pid}",
                    f"cd /tmp && test -e {Path(address).name}",
                ],
                flags=("--sandbox-hide", "~/diary", "--hidden-check", "grep needle ~/diary/today"),
            )
        finally:
            other_process.kill()
            Path(address).unlink()


def build_get_command(port, through_proxy=False):
    opener = "ProxyHandler({'http': os.environ['HTTP_PROXY']})" if through_proxy else ""
    program = (
        f"import os; from urllib.request import *; print(build_opener({opener}).open('http://127.0.0.1:{port}').read())"
    )
    return f"{'no_proxy= NO_PROXY= ' if through_proxy else ''}python -c {shlex.quote(program)} | grep hello"


def build_tunnel_command(port):
    program = (
        "import os, http.client as h; c = h.HTTPConnection(os.environ['HTTPS_PROXY'].split('/')[-1]); "
        f"c.set_tunnel('127.0.0.1', {port}); c.request('GET', '/'); print(c.getresponse().read())"
    )
    return f"python -c {shlex.quote(program)} | grep hello"


def test_only_allowed_hosts_and_local_servers_are_reachable(project_per_user, monkeypatch):
    local_server_program = (
        "import socket as s; a = s.create_server(('127.0.0.1', 0)); s.create_connection(a.getsockname())"
    )
    with run_http_server() as model_port, run_http_server() as allowed_port, run_http_server() as denied_port:
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://localhost:{model_port}/v1")
        assert_access(
            project_per_user,
            allowed=[
                build_get_command(model_port),
                build_get_command(allowed_port),
                build_get_command(allowed_port, True),
                build_tunnel_command(allowed_port),
                f"python -c {shlex.quote(local_server_program)}",
            ],
            denied=[
                build_get_command(denied_port),
                build_get_command(denied_port, True),
                build_tunnel_command(denied_port),
            ],
            flags=("--sandbox-network", f"127.0.0.1:{allowed_port}"),
        )

    assert (
        project_per_user.last_result.stderr.count(f"To allow it, add `--sandbox-network 127.0.0.1:{denied_port}`") == 1
    )


def test_network_all_allows_unlisted_host(sandboxed_project):
    with run_http_server() as port:
        assert_access(sandboxed_project, allowed=[build_get_command(port)], flags=("--sandbox-network", "all"))


def test_check_and_setup_are_sandboxed_without_agent_keys(sandboxed_project, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy-key-1")
    assert_sandboxed = 'test -z "$ANTHROPIC_API_KEY" && ! touch "$HOME/a" 2> /dev/null'
    agent = f'test -n "$ANTHROPIC_API_KEY" && {FIX_ALL}'

    result = sandboxed_project.run(
        agent, "--worktree", "--setup", assert_sandboxed, check=f"{assert_sandboxed} && sh check.sh"
    )

    assert result.exit_code == 0, result.text
    assert result.json["proof"] == "proven"


def test_symlinked_result_file_is_not_followed(sandboxed_project):
    (Path.home() / ".netrc").write_text('{"notes": "needle"}')

    sandboxed_project.run(f'ln -s ~/.netrc "$ORCHESTRATOR_RESULT_FILE"; {FIX_ALL}')

    assert "needle" not in sandboxed_project.read_state_text()
