"""A real git repository in which tests run the `orchestrator` command."""

import io
import json
import os
import subprocess
import sys
import time
from contextlib import chdir, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

import psutil

from orchestrator.cli import main
from orchestrator.state import runlog

COMMAND = str(Path(sys.executable).with_name("orchestrator"))
CHECK = "sh check.sh"
FIX_ONE = "tail -n +2 bugs > rest && mv rest bugs"
FIX_ALL = ": > bugs"
FILES = {"bugs": "one\ntwo\nthree\n", "check.sh": "cat bugs\ntest ! -s bugs\n"}


@dataclass
class CommandResult:
    """The exit code and the output of one command."""

    exit_code: int
    stdout: str
    stderr: str

    @property
    def text(self):
        return self.stdout + self.stderr

    @property
    def json(self):
        return json.loads(self.stdout)


class Project:
    """A repository at `root`, with helpers that edit it and run commands in it."""

    launcher = ()  # The arguments that precede the installed command, such as `nohup`.

    def __init__(self, root, outside):
        self.root = root
        self.external_directory = outside  # A directory outside the work tree, for files that tests and agents write.
        self._children = []

    @classmethod
    def create(cls, directory, *init_options, name="repo", files=FILES):
        project = cls(directory / name, directory)
        project.root.mkdir()
        project.git("init", "--quiet", *init_options)
        if files:
            project.commit(files)
        return project

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for child in self._children:
            child.terminate()
            child.communicate()

    def clone(self, name="clone"):
        self.git("clone", "--quiet", "--no-local", ".", str(self.external_directory / name))
        return Project(self.external_directory / name, self.external_directory)

    def git(self, *args, check=True):
        result = subprocess.run(["git", *args], cwd=self.root, capture_output=True, text=True)
        assert result.returncode == 0 or not check, result.stderr
        return result.stdout.rstrip("\n")

    def write(self, files):
        """Write `files`, a mapping from relative paths to contents. A content of None deletes the file."""
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                path.unlink()
            else:
                path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def read(self, name):
        return (self.root / name).read_text()

    def commit(self, files, message="A user's commit"):
        self.write(files)
        self.git("add", "--force", "--", *files)
        self.git("commit", "--quiet", "-m", message, "--", *files)

    def configure(self, text):
        """Commit `text` as the config file."""
        self.commit({"planifest-overrides/orchestrator.yml": dedent(text)})

    def create_agent(self, script, name="agent"):
        """Return the command of a shell agent that runs `script`, and records each call and prompt.

        In `script`, `$N` is the iteration, `$OUT` is `external_directory`, and `$RESULT` is the result file.
        """
        file = self.external_directory / f"{name}.sh"
        file.write_text(
            f'OUT="{self.external_directory}"; N=$ORCHESTRATOR_ITERATION; RESULT=$ORCHESTRATOR_RESULT_FILE\n'
            f'cp "$ORCHESTRATOR_PROMPT_FILE" "$OUT/{name}-prompt-$N"; echo "$N" >> "$OUT/{name}-calls"\n'
            f"{dedent(script)}\n"
        )
        return f'exec sh "{file}"'

    def read_calls(self, name="agent"):
        """Return the iteration number of each call to the agent `name`."""
        file = self.external_directory / f"{name}-calls"
        return [int(line) for line in file.read_text().split()] if file.exists() else []

    def read_prompt(self, iteration, name="agent"):
        return (self.external_directory / f"{name}-prompt-{iteration}").read_text()

    def build_run_args(self, script, *flags, check=CHECK):
        return ["run", "--check", check, "--agent", self.create_agent(script), *flags]

    def run(self, script, *flags, check=CHECK):
        """Run a loop in this process, with `script` as its agent."""
        return self.run_cli(*self.build_run_args(script, *flags, check=check))

    def run_cli(self, *args, cwd="."):
        """Run the command with `args` in this process.

        An internal error, exit code 70, fails the test with its traceback.
        """
        stdout, stderr = io.StringIO(), io.StringIO()
        with chdir(self.root / cwd), redirect_stdout(stdout), redirect_stderr(stderr):
            exit_code = main([str(arg) for arg in args])
        result = CommandResult(exit_code, stdout.getvalue(), stderr.getvalue())
        assert exit_code != 70, Path(result.stderr.split()[-1].rstrip(".")).read_text()
        return result

    def start(self, *args):
        """Start the installed command as a subprocess, which the test can signal."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        child = subprocess.Popen(
            [*self.launcher, COMMAND, *args], cwd=self.root, text=True, start_new_session=True, **pipes
        )
        self._children.append(child)
        return child

    def run_subprocess(self, *args, stdin=""):
        """Run the installed command as a subprocess, and wait for it."""
        return wait_for_exit(self.start(*args), stdin)

    def read_state_text(self, loop="validate"):
        return self.read(f"plan/current/loop-state-{loop}.md")

    def read_state(self, loop="validate"):
        """Return the committed state of `loop`, and assert that the work tree's state file is identical."""
        text = self.git("show", f"HEAD:plan/current/loop-state-{loop}.md") + "\n"
        assert text == self.read_state_text(loop)
        return runlog.parse_state_file(loop, text).state

    def wait_for_file(self, name):
        """Wait until the file `name` in `external_directory` ends with a newline, and return its content."""
        file = self.external_directory / name
        wait_until(lambda: file.exists() and file.read_text().endswith("\n"))
        return file.read_text().strip()


def wait_for_exit(child, stdin=""):
    stdout, stderr = child.communicate(stdin, timeout=120)
    child.stdin = None
    return CommandResult(child.returncode, stdout, stderr)


def wait_until(condition, timeout_seconds=60):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)


def is_alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    return False


def write_executable(path, script):
    """Create an executable shell script at `path`, and return `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


def prepend_to_path(monkeypatch, directory):
    monkeypatch.setenv("PATH", f"{directory}{os.pathsep}{os.environ['PATH']}")
