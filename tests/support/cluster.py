"""A real Temporal server on loopback, with worker processes and bare repositories."""

import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

from tests.support.project import COMMAND, wait_until

ORIGINAL_ENVIRONMENT = dict(os.environ)  # Captured before a test restricts it.
TOOLS = Path(__file__).resolve().parents[2] / ".tools"


def find_or_install_program(name, package):
    """Return the path of the program `name`. If it is not on PATH, install `package` from conda-forge."""
    installed_path = TOOLS / name / "bin" / name
    existing_path = shutil.which(name, path=ORIGINAL_ENVIRONMENT["PATH"])
    if not existing_path and not installed_path.exists():
        install_command = ["micromamba", "create", "-q", "-y", "-p", TOOLS / name, "-c", "conda-forge", package]
        subprocess.run(install_command, env=ORIGINAL_ENVIRONMENT, check=True)
    return existing_path or installed_path


def find_temporal():
    return find_or_install_program("temporal", "temporalio-cli")


class Cluster:
    def __init__(self, project):
        self.project = project
        self._processes = []
        with socket.create_server(("127.0.0.1", 0)) as probe_socket:
            self._port = probe_socket.getsockname()[1]
        self.server_flag = ("--server", f"127.0.0.1:{self._port}")

    def __enter__(self):
        self.start_server()
        return self

    def __exit__(self, *_):
        for process in reversed(self._processes):
            process.send_signal(signal.SIGCONT)
            process.terminate()
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                process.kill()

    def start_server(self):
        flags = [
            "--headless",
            "--ip",
            "127.0.0.1",
            "--port",
            str(self._port),
            "--db-filename",
            self.project.external_directory / "db",
        ]
        self.server = self._start(
            "server", find_temporal(), "--disable-config-file", "--disable-config-env", "server", "start-dev", *flags
        )
        wait_until(lambda: self.run_cli("status").exit_code == 0)

    def start_worker(self, name, *flags, jobs=1):
        workdir = self.project.external_directory / name
        return self._start(
            name, COMMAND, "fleet", "worker", *self.server_flag, "--workdir", workdir, "--jobs", str(jobs), *flags
        )

    def create_repos(self, count, prefix="repo"):
        """Create `count` bare clones of the project, and return their `--repo` arguments."""
        paths = [self.project.external_directory / f"{prefix}-{number:02}.git" for number in range(count)]
        for path in paths:
            self.project.git("clone", "--quiet", "--bare", ".", str(path))
        return [argument for path in paths for argument in ("--repo", str(path))]

    def run_cli(self, command, *args):
        return self.project.run_cli("fleet", command, *self.server_flag, *args)

    def _start(self, name, *command):
        with (self.project.external_directory / f"{name}.log").open("a") as log:
            self._processes.append(subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log))
        return self._processes[-1]
