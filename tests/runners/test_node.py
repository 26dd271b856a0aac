"""Per-test results and diagnostics from Node's test runners and linters."""

import json

import pytest

from tests.runners.conftest import use_node
from tests.support.checks import get_outcomes, list_identities, list_summaries, run_check

pytestmark = pytest.mark.runners

SUITE = """const assert = require("assert");
describe("cart", () => {
  it("adds", () => {});
  it("totals", () => { assert.ok(false, "wrong total"); });
  it.skip("later", () => {});
});
"""
NODE_TEST = 'const { before, describe, it } = require("node:test");\n'
RUNNERS = {
    "jest": ("", "jest"),
    "vitest": ("", "vitest run --globals"),
    "mocha": ("", "mocha '*.test.js'"),
    "mocha in parallel": ("", "mocha --parallel -j 2 '*.test.js'"),
    "node:test": (NODE_TEST, "node --test"),
}
EXPECTED = {
    "a.test.js::cart > adds": "passed",
    "a.test.js::cart > totals": "failed",
    "a.test.js::cart > later": "skipped",
}


def run_npm_test(project, script, files):
    project.write({"package.json": json.dumps({"scripts": {"test": script}}), **files})
    return run_check(project, "npm test")


@pytest.mark.parametrize("runner", RUNNERS)
def test_runner_reports_results_through_npm(node, runner):
    header, script = RUNNERS[runner]

    observation = run_npm_test(node, script, {"a.test.js": header + SUITE})

    assert get_outcomes(observation) == EXPECTED
    assert "wrong total" in observation.findings[0].detail
    assert {result.file for result in observation.results} == {"a.test.js"}


@pytest.mark.parametrize("runner", ["jest", "vitest", "node:test"])
def test_load_failure_creates_file_placeholder(node, runner):
    header, script = RUNNERS[runner]

    observation = run_npm_test(node, script, {"a.test.js": f'require("./calc.js");\n{header}{SUITE}'})

    assert observation.tests == ("a.test.js::*",)
    assert "calc.js" in list_summaries(observation)[0]


@pytest.mark.parametrize(
    ("script", "config"),
    [
        ("jest --json --outputFile=report.json", {}),
        (
            "vitest run --globals",
            {"vitest.config.mjs": 'export default {test: {reporters: "json", outputFile: "report.json"}}'},
        ),
        ("mocha --reporter json a.test.js > report.json", {}),
    ],
)
def test_project_report_is_preserved(node, script, config):
    observation = run_npm_test(node, script, {"a.test.js": SUITE, **config})

    assert get_outcomes(observation) == EXPECTED
    assert "totals" in json.dumps(json.loads(node.read("report.json")))


@pytest.mark.parametrize("script", ["node --test --test-reporter=dot", "node a.test.js"])
def test_node_reports_results_with_any_reporter(node, script):
    assert get_outcomes(run_npm_test(node, script, {"a.test.js": NODE_TEST + SUITE})) == EXPECTED


def test_suite_excluded_by_name_pattern_has_no_findings(node):
    other_suite = 'describe("tax", () => { describe("rates", () => { it("rounds", () => { throw 1; }); }); });\n'
    node.write({"a.test.js": NODE_TEST + SUITE + other_suite})

    observation = run_check(node, "node --test --test-name-pattern=adds")

    assert observation.findings == ()
    assert observation.tests == ("a.test.js::cart > adds",)


@pytest.mark.parametrize(
    ("runner", "first_line"),
    [("jest", "jest.retryTimes(1);"), ("vitest", ""), ("mocha", "")],
)
def test_pass_on_retry_is_flaky(node, runner, first_line):
    flag = {"jest": "", "vitest": " --retry 1", "mocha": " --retries 1"}[runner]
    test = f'{first_line}\nlet tries = 0;\nit("waits", () => {{ if (!tries++) throw new Error("busy"); }});\n'

    observation = run_npm_test(node, RUNNERS[runner][1] + flag, {"a.test.js": test})

    assert observation.findings == ()
    assert observation.flaky_tests == ("a.test.js::waits",)


@pytest.mark.parametrize(
    ("runner", "check", "flags"),
    [
        *((runner, f"npx {RUNNERS[runner][1]}", ()) for runner in ("jest", "vitest", "mocha")),
        ("node:test", "node --test", ()),
        ("vitest", "npx vitest run --globals --reporter=junit --outputFile=report.xml", ("--junit", "report.xml")),
        ("mocha", "npx mocha a.test.js -R xunit -O output=report.xml", ("--junit", "report.xml")),
    ],
)
def test_fix_for_failing_setup_hook_is_proven(project, monkeypatch, runner, check, flags):
    use_node(project, monkeypatch)
    hook = "beforeAll" if runner in ("jest", "vitest") else "before"
    suite = (
        f'describe("shop", () => {{\n  {hook}(() => require("./shop.js").open());\n  it("sells", () => {{}});\n}});\n'
    )
    project.commit({"shop.js": "exports.close = () => {};\n", "a.test.js": RUNNERS[runner][0] + suite})

    result = project.run("echo 'exports.open = () => {};' >> shop.js", "--cap=1", "--json", *flags, check=check)

    assert result.json["proof"] == "proven", result.text
    assert "sells" in result.json["evidence"][0]


def test_title_computed_from_source_can_change(project, monkeypatch):
    use_node(project, monkeypatch)
    test = 'const rate = require("./rate.js");\nit(`taxes at ${rate}`, () => require("assert").ok(rate > 1));\n'
    project.commit({"rate.js": "module.exports = 1;\n", "a.test.js": NODE_TEST + test})

    result = project.run("echo 'module.exports = 2;' > rate.js", "--cap=1", "--json", check="node --test")

    assert result.json["proof"] == "proven", result.text


@pytest.mark.parametrize(
    ("command", "file", "rule"),
    [
        ("npx eslint --no-config-lookup --rule no-undef:2", "app.js", "no-undef"),
        ("npx tsc --noEmit app.ts", "app.ts", "TS2304"),
    ],
)
def test_linter_finding_identity_ignores_line_number(project, monkeypatch, command, file, rule):
    use_node(project, monkeypatch)
    project.write({file: "missing();\n"})
    baseline = run_check(project, command)
    project.write({file: "// a note\nmissing();\n"})

    assert [(finding.file, rule in finding.summary) for finding in baseline.findings] == [(file, True)]
    assert list_identities(run_check(project, command)) == list_identities(baseline)
