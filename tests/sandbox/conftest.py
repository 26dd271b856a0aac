"""Fixtures for tests with the real bubblewrap. The tests create every file, process and server that they access."""

import os
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.runners.conftest import TOOLS_DIRECTORY
from tests.support.project import Project, prepend_to_path, wait_for_exit


class SandboxedProject(Project):
    """A project whose loops run in the sandbox, with write access to `output_directory`."""

    flags = ()

    @property
    def output_directory(self):
        return self.external_directory / "output"

    def build_sandbox_args(self, script, *flags, check="sh check.sh"):
        self.output_directory.mkdir(exist_ok=True)
        agent = f"OUT={self.output_directory}\n{script}"
        sandbox_flags = ("--sandbox", "--sandbox-write", str(self.output_directory))
        return ["run", "--agent", agent, "--check", check, "--cap", "1", "--json", *sandbox_flags, *self.flags, *flags]

    def run(self, script, *flags, check="sh check.sh"):
        return wait_for_exit(self.start(*self.build_sandbox_args(script, *flags, check=check)))

    def try_commands(self, commands, *flags):
        """Run the shell `commands` as the agent, and map each to whether it succeeded."""
        lines = [f'({command}) >> "$OUT/log" 2>&1; echo $? >> "$OUT/codes"' for command in commands]
        self.last_result = self.run("\n".join([*lines, ": > bugs"]), *flags)
        assert self.last_result.exit_code == 0, self.last_result.text
        assert self.last_result.json["proof"] == "proven"
        assert self.last_result.json["sandbox"] is True
        exit_codes = (self.output_directory / "codes").read_text().split()
        return {command: exit_code == "0" for command, exit_code in zip(commands, exit_codes, strict=True)}


@pytest.fixture(autouse=True)
def bubblewrap(isolated_environment, monkeypatch):
    prepend_to_path(monkeypatch, TOOLS_DIRECTORY / "bin")


@pytest.fixture
def sandboxed_project(tmp_path):
    with SandboxedProject.create(tmp_path) as project:
        yield project


@pytest.fixture(params=["main", "linked"])
def project_per_checkout(request, sandboxed_project):
    sandboxed_project.flags = ("--worktree",) if request.param == "linked" else ()
    return sandboxed_project


@pytest.fixture(params=["root", "unprivileged user"])
def project_per_user(request, project_per_checkout):
    """Run as root and as an unprivileged user.

    The other identity is mapped in a user namespace, so it can still access the Python installation and test files.
    """
    user_id = 0 if request.param == "root" else 1000
    if (os.geteuid() == 0) != (user_id == 0):
        project_per_checkout.launcher = ("unshare", f"--map-user={user_id}", f"--map-group={user_id}")
    return project_per_checkout


class _HelloHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"hello")

    def log_message(self, *_):
        pass


@contextmanager
def run_http_server():
    """Serve "hello" on the loopback interface, and yield the port."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _HelloHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.server_port
        server.shutdown()
