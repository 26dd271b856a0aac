"""Shared fixtures. Every test gets a temporary HOME, a minimal environment, and a PATH with no coding agent on it."""

import os
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support.project import Project

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A background job ignores SIGINT, and `nohup` ignores SIGHUP. A child process inherits an ignored signal,
# but does not inherit a handler.
for signal_number in (signal.SIGINT, signal.SIGHUP):
    if signal.getsignal(signal_number) == signal.SIG_IGN:
        signal.signal(signal_number, lambda *_: None)

AGENT_PROGRAMS = {
    "copilot",
    "cursor-agent",
    "goose",
    "qwen",
    "gh",
    "glab",
    "claude",
    "codex",
    "gemini",
    "opencode",
    "aider",
}
REAL_ENVIRONMENT = dict(os.environ)


@pytest.fixture(scope="session")
def bin_directory(tmp_path_factory):
    """A directory of symbolic links to every program on the real PATH, except `AGENT_PROGRAMS`."""
    link_directory = tmp_path_factory.mktemp("bin")
    for directory in map(Path, REAL_ENVIRONMENT["PATH"].split(os.pathsep)):
        if not directory.is_dir():
            continue
        for program in directory.iterdir():
            if program.name not in AGENT_PROGRAMS and not (link_directory / program.name).is_symlink():
                (link_directory / program.name).symlink_to(program.absolute())
    return link_directory


@pytest.fixture(autouse=True)
def isolated_environment(tmp_path_factory, monkeypatch, bin_directory):
    home = tmp_path_factory.mktemp("home")
    (home / ".gitconfig").write_text(
        "[user]\nname = Test\nemail = test@example.invalid\nuseConfigOnly = true\n[init]\ndefaultBranch = main\n"
    )
    # The stand-ins for agent programs write outside the checkout, and `make test` must not need bubblewrap.
    (home / ".config/orchestrator").mkdir(parents=True)
    (home / ".config/orchestrator/config.yml").write_text("sandbox: off\n")
    for name in list(os.environ):
        if not name.startswith("PYTEST_"):
            monkeypatch.delenv(name)
    monkeypatch.delenv("PYTEST_ADDOPTS", raising=False)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("TMPDIR", str(home))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{bin_directory}")
    monkeypatch.setenv("LANG", "C.UTF-8")
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # This makes the test suites that loops run start faster.


@pytest.fixture
def no_user_config(isolated_environment):
    """Remove the user config file, so that the default of `sandbox` applies."""
    (Path.home() / ".config/orchestrator/config.yml").unlink()


@pytest.fixture
def project(tmp_path):
    """A repository with one commit. Its check, `sh check.sh`, fails while the file `bugs` is not empty."""
    with Project.create(tmp_path) as new_project:
        yield new_project


@pytest.fixture(scope="session")
def corpus():
    if "ORCHESTRATOR_CORPUS" not in REAL_ENVIRONMENT:
        pytest.skip("set ORCHESTRATOR_CORPUS to the directory that holds the public data files")
    directory = Path(REAL_ENVIRONMENT["ORCHESTRATOR_CORPUS"]).resolve()
    return directory / "data" if (directory / "data").is_dir() else directory
