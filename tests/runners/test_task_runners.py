"""Per-test results under turbo and nx, whose caches must not replay a check."""

import json

import pytest

from tests.runners.conftest import TOOLS_DIRECTORY, use_node
from tests.support.checks import get_outcomes, run_check
from tests.support.project import prepend_to_path

pytestmark = pytest.mark.runners

COMMANDS = ["turbo run test", "nx run-many -t test"]
ROOT_MANIFEST = {"name": "all", "private": True, "packageManager": "npm@10.0.0", "workspaces": ["packages/*"]}
TEST = 'require("node:test")("scales", () => require("assert").equal(require("./factor.js"), 3));\n'


@pytest.fixture
def monorepo(project, monkeypatch):
    use_node(project, monkeypatch)
    prepend_to_path(monkeypatch, TOOLS_DIRECTORY / "runners" / "npm" / "node_modules" / ".bin")
    for variable in ("TURBO_TELEMETRY_DISABLED", "TURBO_NO_UPDATE_NOTIFIER"):
        monkeypatch.setenv(variable, "1")
    monkeypatch.setenv("NX_NO_CLOUD", "true")
    project.commit(
        {
            ".gitignore": "node_modules\n.turbo\n.nx\n*.local.json\n",
            "package.json": json.dumps(ROOT_MANIFEST),
            "turbo.json": '{"tasks": {"test": {}}}',
            "nx.json": '{"targetDefaults": {"test": {"cache": true}}}',
            "packages/triple/package.json": '{"name": "triple", "scripts": {"test": "node --test"}}',
            "packages/triple/factor.js": "module.exports = 2;\n",
            "packages/triple/factor.test.js": TEST,
        }
    )
    return project


@pytest.mark.parametrize("command", COMMANDS)
def test_cache_does_not_replay_results(monorepo, command):
    monorepo.write({"packages/triple/factor.js": 'module.exports = require("./factor.local.json");\n'})
    monorepo.write({"packages/triple/factor.local.json": "3"})
    first_observation = run_check(monorepo, command)
    monorepo.write({"packages/triple/factor.local.json": "2"})  # An ignored file is not part of the cache key.

    second_observation = run_check(monorepo, command)

    assert get_outcomes(first_observation) == {"packages/triple/factor.test.js::scales": "passed"}
    assert get_outcomes(second_observation) == {"packages/triple/factor.test.js::scales": "failed"}


def test_turbo_evidence_names_test(monorepo):
    result = monorepo.run("sed -i s/2/3/ packages/triple/factor.js", "--cap=1", "--json", check="turbo run test")
    assert result.json["evidence"] == ["packages/triple/factor.test.js::scales"], result.text


def test_turbo_task_gets_no_undeclared_variable(monorepo, monkeypatch):
    monkeypatch.setenv("FACTOR", "2")
    monorepo.write({"packages/triple/factor.js": "module.exports = process.env.FACTOR ?? 3;\n"})
    assert run_check(monorepo, "turbo run test").findings == ()
