"""A temporary repository, home and PATH in which one real agent runs, isolated from the developer's environment."""

import json
import shlex
import shutil
import socket
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from string import Template
from typing import Any, Protocol

import psutil

from tests.real_agents.installs import DEVELOPER_ENVIRONMENT, TOOLS_DIRECTORY, install_agent
from tests.real_agents.namespace import get_isolation_prefix, start_isolated
from tests.real_agents.recipes import RECIPES
from tests.support.scripted_api import Step

ORCHESTRATOR = Path(sys.executable).with_name("orchestrator")
DRIVER = Path(__file__).with_name("driver.py")

# These are linked individually, because a directory such as /usr/bin may also hold the developer's agents.
BASIC_PROGRAMS = """
    awk basename bash cat chmod cp cut date diff dirname env find git grep gzip head id ln ls mkdir mktemp mv
    node printenv ps readlink rm sed sh sleep sort tail tar tee touch tr uname wc which xargs
"""

GIT_CONFIG = """\
[user]
    name = Test User
    email = test@example.com
[init]
    defaultBranch = main
"""


class Api(Protocol):
    """A model API on loopback: the scripted one, or a local model."""

    @property
    def port(self) -> int: ...
    @property
    def url(self) -> str: ...
    def serve_on(self, listener: socket.socket) -> None: ...


class Sandbox:
    """Commands run in `repo`, an empty git repository, and see only `environment`."""

    def __init__(self, root: Path, agent: str, api: Api) -> None:
        self.agent, self.api = agent, api
        self.recipe = RECIPES[agent]
        self.program = install_agent(agent)
        self.repo, self.home, self.bin = root / "repo", root / "home", root / "bin"
        self.call_directory = root / "calls"  # Holds the files of `call_adapter`.
        temp_directory = root / "tmp"  # Not a parent of HOME, because Codex warns about a home directory inside TMPDIR.
        for directory in (self.repo, self.home, self.bin, self.call_directory, temp_directory):
            directory.mkdir(parents=True)
        self.environment = {
            "HOME": str(self.home),
            "PATH": str(self.bin),
            "TMPDIR": str(temp_directory),
            "SHELL": str(self.bin / "bash"),
            "LANG": "C.UTF-8",
            "GIT_CONFIG_NOSYSTEM": "1",
            # If the checkout is in /tmp, the sandbox exposes it only because a variable names it.
            "CHECKOUT": str(TOOLS_DIRECTORY.parent),
            **{name: self._expand_template(value) for name, value in self.recipe.environment.items()},
        }
        self._processes: list[subprocess.Popen[str]] = []
        self._link_programs()
        self._populate_home()
        self.git("init")

    def script_edit(self, path: str, old_text: str, new_text: str) -> list[Step]:
        """Return the steps that make the agent replace the lines `old_text` of the file `path` with `new_text`."""
        return self.recipe.script_edit(self.repo / path, old_text, new_text)

    def script_shell(self, command: str) -> list[Step]:
        """Return the steps that make the agent run `command`."""
        assert self.recipe.script_shell, f"{self.program.name} does not run commands"
        return self.recipe.script_shell(command)

    def git(self, *arguments: str) -> str:
        command = [self.bin / "git", *arguments]
        return subprocess.check_output(command, cwd=self.repo, env=self.environment, text=True)

    def commit(self, message: str, files: Mapping[str, str] | None = None) -> None:
        """Write `files` into the repo, then commit everything in it."""
        _write_files(self.repo, files or {})
        self.git("add", "--all")
        self.git("commit", "--message", message)

    def run_orchestrator(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        return self.run(ORCHESTRATOR, *arguments)

    def call_adapter(self, prompt: str, *arguments: str) -> dict[str, Any]:
        """Call the agent once through its adapter, without a loop, and return the output of driver.py."""
        result = self.run(sys.executable, "-P", DRIVER, self.agent, self.call_directory, *arguments, stdin=prompt)
        assert result.returncode == 0, result.stderr
        return dict(json.loads(result.stdout))

    def run_agent(self, prompt: str) -> subprocess.CompletedProcess[str]:
        """Run the agent program once, without the orchestrator."""
        return self.run(self.program, *self.recipe.headless_args.split(), stdin=prompt)

    def run(self, *command: str | Path, stdin: str = "", timeout: float = 300) -> subprocess.CompletedProcess[str]:
        process = self.start(*command)
        stdout, stderr = process.communicate(stdin, timeout)
        return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)

    def start(self, *command: str | Path) -> subprocess.Popen[str]:
        """Start a command with all three streams piped. The process id is that of the command itself."""
        argv = [str(word) for word in command]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        options = {
            "cwd": self.repo,
            "env": self.environment,
            "text": True,
            "start_new_session": True,
            **pipes,
        }
        if get_isolation_prefix():
            process, listener = start_isolated(argv, self.api.port, **options)
            self.api.serve_on(listener)
        else:
            process = subprocess.Popen(argv, **options)
        self._processes.append(process)
        return process

    def close(self) -> None:
        """Kill the commands that are still running, and their descendants."""
        for process in self._processes:
            with process:
                if process.poll() is None:
                    _kill_tree(psutil.Process(process.pid))

    def _link_programs(self) -> None:
        (self.bin / self.program.name).symlink_to(self.program)
        (self.bin / "bwrap").symlink_to(TOOLS_DIRECTORY / "bin/bwrap")
        for name in BASIC_PROGRAMS.split():
            if program := shutil.which(name, path=DEVELOPER_ENVIRONMENT["PATH"]):
                (self.bin / name).symlink_to(program)

    def _populate_home(self) -> None:
        # Agents use a login shell, in which /etc/profile would add the system directories to PATH.
        profile = f"export PATH={shlex.quote(str(self.bin))}\n"
        _write_files(self.home, {".gitconfig": GIT_CONFIG, ".profile": profile, ".zprofile": profile})
        _write_files(self.home, {path: self._expand_template(text) for path, text in self.recipe.files.items()})

    def _expand_template(self, text: str) -> str:
        return Template(text).substitute(URL=self.api.url, HOME=self.home)


def _write_files(directory: Path, files: Mapping[str, str]) -> None:
    for path, text in files.items():
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        (directory / path).write_text(text)


def _kill_tree(root: psutil.Process) -> None:
    for process in [root, *root.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            process.kill()
