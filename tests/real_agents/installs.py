"""Install pinned programs and source archives into `.tools/` on first use.

To install them in advance, run `python -m tests.real_agents.installs [AGENT...]`.
"""

import fcntl
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.real_agents.namespace import get_isolation_prefix

TOOLS_DIRECTORY = Path(__file__).resolve().parents[2] / ".tools"

# Captured at import: a test has a temporary HOME and PATH, but npm and pip need the developer's registry settings.
DEVELOPER_ENVIRONMENT = dict(os.environ)


class InstallError(Exception):
    pass


@dataclass(frozen=True)
class NpmPackage:
    name: str
    version: str
    scripts = "node_modules/.bin"

    def install(self, directory: Path) -> None:
        flags = ["--ignore-scripts", "--no-audit", "--no-fund"]
        run_installer("npm", "install", "--prefix", directory, *flags, f"{self.name}@{self.version}")
        # An install script may start the agent, so it runs separately: offline, and without the developer's keys.
        with TemporaryDirectory() as home:
            minimal_environment = {"HOME": home, "PATH": DEVELOPER_ENVIRONMENT["PATH"]}
            rebuild = ["npm", "rebuild", "--offline", "--no-update-notifier", "--prefix", directory, self.name]
            run_installer(*get_isolation_prefix(), *rebuild, environment=minimal_environment)


@dataclass(frozen=True)
class PythonPackage:
    name: str
    version: str
    scripts = "bin"

    def install(self, directory: Path) -> None:
        run_installer(sys.executable, "-m", "venv", directory)
        run_installer(directory / "bin/python", "-m", "pip", "install", f"{self.name}=={self.version}")


PACKAGES: dict[str, NpmPackage | PythonPackage] = {
    "claude": NpmPackage("@anthropic-ai/claude-code", "2.1.358"),
    "codex": NpmPackage("@openai/codex", "0.177.3"),
    "gemini": NpmPackage("@google/gemini-cli", "0.72.0"),
    "opencode": NpmPackage("opencode-ai", "1.19.5"),
    "aider": PythonPackage("aider-chat", "0.86.2"),  # needs Python 3.12 or older
}


def install_agent(agent: str) -> Path:
    """Install the pinned version of `agent` if necessary, and return the path of its executable."""
    package = PACKAGES[agent]
    directory = populate_once(TOOLS_DIRECTORY / f"{agent}-{package.version}", package.install)
    return directory / package.scripts / agent


def download_source_archive(name: str, version: str) -> Path:
    """Download the sdist of the PyPI package `name` if necessary, and return its path."""
    directory = populate_once(TOOLS_DIRECTORY / f"sdist-{name}-{version}", partial(_download_sdist, name, version))
    (archive,) = directory.glob("*.tar.gz")
    return archive


def _download_sdist(name: str, version: str, directory: Path) -> None:
    flags = ["--no-deps", "--no-binary", name, "--dest", directory]
    run_installer(sys.executable, "-m", "pip", "download", *flags, f"{name}=={version}")


def populate_once(directory: Path, fill: Callable[[Path], None]) -> Path:
    """Call `fill` to populate `directory`, unless an earlier call completed. Return `directory`."""
    # A venv cannot be renamed atomically, so a marker that is written last identifies a complete install.
    marker = directory / ".complete"
    TOOLS_DIRECTORY.mkdir(exist_ok=True)
    with (TOOLS_DIRECTORY / f"{directory.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not marker.exists():
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            fill(directory)
            marker.touch()
    return directory


def run_installer(*command: str | Path, environment: Mapping[str, str] = DEVELOPER_ENVIRONMENT) -> None:
    argv = [str(word) for word in command]
    try:
        subprocess.run(argv, env=environment, capture_output=True, text=True, check=True)
    except FileNotFoundError as error:
        raise InstallError(f"{argv[0]} is needed to install this program, and is not on PATH") from error
    except subprocess.CalledProcessError as error:
        raise InstallError(f"`{' '.join(argv)}` failed:\n{error.stderr}") from error


if __name__ == "__main__":
    for agent_name in sys.argv[1:] or PACKAGES:
        print(install_agent(agent_name), flush=True)
