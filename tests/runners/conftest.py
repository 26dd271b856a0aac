"""Fixtures for the real test runners and linters, which `make test-runners` installs in `.tools/`."""

from pathlib import Path

import pytest

from tests.support.project import prepend_to_path

TOOLS_DIRECTORY = Path(__file__).parents[2] / ".tools"


@pytest.fixture(autouse=True)
def tools(isolated_environment, monkeypatch, tmp_path_factory):
    prepend_to_path(monkeypatch, TOOLS_DIRECTORY / "bin")
    monkeypatch.setenv("GOCACHE", str(tmp_path_factory.getbasetemp().parent / "go-cache"))
    monkeypatch.setenv("GOTOOLCHAIN", "local")
    monkeypatch.setenv("CGO_ENABLED", "0")
    monkeypatch.setenv("npm_config_update_notifier", "false")


@pytest.fixture(params=["new", "old"])
def node(request, project, monkeypatch):
    """A project with the runners in its node_modules, at the newest or the oldest supported versions."""
    use_node(project, monkeypatch, request.param)
    return project


def use_node(project, monkeypatch, version="new"):
    prepend_to_path(monkeypatch, TOOLS_DIRECTORY / "runners" / version / "bin")
    modules = TOOLS_DIRECTORY / "runners" / ("npm" if version == "new" else "old-npm") / "node_modules"
    (project.root / "node_modules").symlink_to(modules)
    project.commit({".gitignore": "node_modules\nreport.*\n", "package.json": "{}"})
