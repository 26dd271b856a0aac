"""Fixtures that run one rule of `verify`, and install a plug-in."""

from textwrap import dedent

import pytest
import yaml

import orchestrator
from orchestrator.agents import registry
from orchestrator.planning.planners import registry as planner_registry
from orchestrator.state.layout import CONFIG_FILE, PLAN_FILE, TOGGLES_FILE

VALID_SETTINGS = {"agent": "sh agent.sh", "check": "sh check.sh"}


@pytest.fixture
def run_rule(project):
    """A function that writes the given files, runs one rule, and returns its findings as lines."""

    def verify_rule(rule, config=None, *, tasks=None, toggles=None, files=None):
        project.write(
            {CONFIG_FILE: yaml.safe_dump(VALID_SETTINGS | (yaml.safe_load(config or "") or {}), sort_keys=False)}
        )
        project.write({"agent.sh": ""})
        if tasks:
            project.write({PLAN_FILE: f"tasks: {tasks}"})
        if toggles:
            project.write({TOGGLES_FILE: toggles})
        project.write({name: dedent(text) for name, text in (files or {}).items()})
        (report,) = orchestrator.verify(project.root, rules=[rule]).rules
        assert all(finding.fix for finding in report.findings)
        return [f"{finding.severity}: {finding.message}" for finding in report.findings]

    return verify_rule


@pytest.fixture
def install_plugin(tmp_path, monkeypatch):
    """A function that installs a planner and an adapter named `vendor`. It returns a file that an import creates."""

    def install_package(source):
        site, marker_file = tmp_path / "site", tmp_path / "imported"
        (site / "vendor").mkdir(parents=True)
        (site / "vendor/__init__.py").write_text(f"open({str(marker_file)!r}, 'w')")
        (site / "vendor/code.py").write_text(dedent(source))
        (site / "vendor-1.dist-info").mkdir()
        (site / "vendor-1.dist-info/METADATA").write_text("Name: vendor\nVersion: 1\n")
        (site / "vendor-1.dist-info/entry_points.txt").write_text(
            "[orchestrator.planners]\nvendor = vendor.code:Planner\n[orchestrator.agents]\nvendor = vendor.code:Agent\n"
        )
        monkeypatch.syspath_prepend(site)
        clear_plugin_caches()
        return marker_file

    def clear_plugin_caches():
        planner_registry.discover_planner_plugins.cache_clear()
        registry.find_adapter_plugins.cache_clear()

    yield install_package
    clear_plugin_caches()


def assert_finding(findings, expected):
    """Assert that `findings` match `expected`: "SEVERITY: FRAGMENT", or None for no findings."""
    if expected is None:
        assert findings == []
    else:
        severity, _, fragment = expected.partition(": ")
        assert any(line.startswith(severity) and fragment in line for line in findings), findings
        assert severity == "error" or not any(line.startswith("error") for line in findings), findings
