"""The rules that check the config file, the toggles and the plan."""

import pytest

from tests.preflight.conftest import assert_finding

TOOLS_CONFIG = "capabilities: {search: {}, deploy: {effect: destructive}, payroll: {sensitivity: confidential}}\n"
CRITIC_TOGGLE = "design_critic: on"


def format_task(fields):
    return f"[{{id: a, name: A, {fields}}}]"


def format_task_budgets(*dollars):
    return str(
        [{"id": f"t{index}", "name": "T", "metadata": {"maxCostUsd": budget}} for index, budget in enumerate(dollars)]
    )


def format_clearance_config(level):
    return TOOLS_CONFIG + f"agent: m\nagents: {{m: {{use: sh, clearance: {level}}}}}\n"


def format_reviewer_config(fields):
    return TOOLS_CONFIG + f"reviewer: r\nagents: {{r: {{use: cat, {fields}}}}}"


CASES = {
    "suspension-safety": [
        ("", {"toggles": CRITIC_TOGGLE}, "warning: no notification is configured"),
        ("notify: cat", {"toggles": CRITIC_TOGGLE}, None),
        ("check: jest --watch", {}, "warning: wait until its timeout"),
        ("check: jest --watch=false", {}, None),
        ("quota_wait: 9999h", {}, "warning: effectively unlimited"),
        ("", {"tasks": format_task("dependencies: [a]")}, "error: can never finish"),
    ],
    "capability-compat": [
        (TOOLS_CONFIG + "loops: {a: {tools: serch}}", {}, 'error: needs the tool "serch"'),
        (TOOLS_CONFIG + "loops: {a: {tools: search}}", {"tasks": format_task("metadata: {toolIds: search}")}, None),
        ("", {"tasks": format_task("metadata: {toolIds: search}")}, 'error: needs the tool "search"'),
        ("", {"tasks": format_task("done: true, metadata: {toolIds: search}")}, None),
        ("checks: {unit: 'true'}", {"tasks": format_task("check: unti")}, 'error: needs the check "unti"'),
        ("checks: {unit: 'true'}", {"tasks": format_task("check: unit")}, None),
        ("{agent: fsat, agents: {fast: {use: sh}}}", {}, 'error: "fsat" is neither'),
        ("{agent: fast, agents: {fast: {use: sh}}}", {}, None),
        ("agent: 'openai:m'", {}, "error: cannot edit files"),
        ("planner: {use: nobody}", {}, "error: no planner"),
        ("", {"toggles": "design_critc: on"}, "error: names no loop"),
        ("", {"toggles": "design_critic: maybe"}, "warning: invalid"),
        ("", {"toggles": "a: ["}, "error: not valid YAML"),
        ("loops: {my-lint: {}}", {"toggles": "my-lint: on\ndesign-critic: off"}, None),
    ],
    "placement-compat": [
        ("agent: no-such-agent --go", {}, "error: `no-such-agent` is not installed"),
        ("agent: claude", {}, "warning: `claude` is not installed on this machine"),
        ("check: A=1 sh check.sh && no-such-check", {}, "error: `no-such-check` is not installed"),
        ("check: ./check.sh", {}, "error: is not executable"),
        ("check: " + "x" * 300, {}, "error: is not installed"),
        ("check: cd sub && ./only-there", {}, "info: cannot be determined statically"),
        ("check: sh check.sh 2>&1 | cat > log", {}, None),
        ("", {"tasks": format_task("check: ./to-be-written")}, "info: does not exist yet"),
        ("loops: {a: {queue: gpu}}", {}, 'error: the queue "gpu"'),
        ("{loops: {a: {queue: gpu}}, fleet: {queues: [gpu]}}", {}, None),
        ("", {"toggles": CRITIC_TOGGLE}, "warning: the coding agent's model"),
        ("{model: m, reviewer: r, agents: {r: {use: cat, model: x/m}}}", {}, "warning: the coding agent's model"),
        ("reviewer: cat", {"toggles": CRITIC_TOGGLE}, None),
    ],
    "resource-compat": [
        ("cap: 0", {}, "error: must be above zero"),
        ("cap: 100000", {}, "warning: effectively unlimited"),
        ("max_tokens: 9", {}, "warning: reports its usage"),
        ("max_cost: 1", {"files": {"agent.sh": "echo {} > $ORCHESTRATOR_RESULT_FILE"}}, None),
        ("{agent: codex, model: home-made, max_cost: 1}", {}, "error: has no price"),
        ("{agent: codex, model: own, max_cost: 1, prices: {own: {input: 1, output: 2}}}", {}, None),
        ("{agent: codex, max_cost: 1}", {}, "info: picks its own model"),
        ("{agent: claude, max_cost: 1}", {"tasks": format_task_budgets(2)}, "error: more than the plan's"),
        ("{agent: claude, max_cost: 3}", {"tasks": format_task_budgets(2, 2)}, "warning: add up to"),
        ("{agent: claude, max_cost: 0.3}", {"tasks": format_task_budgets(0.1, 0.2)}, None),
        ("", {"tasks": format_task_budgets(0)}, "error: `maxCostUsd`"),
    ],
    "classification-reachability": [
        ("secrets: PIN", {}, "error: never masked"),
        ("secrets: DSN", {}, None),
        ("secrets: UNSET", {}, "info: not set here"),
        ("secrets: $DSN", {}, "error: not a variable name"),
        ("{secrets: DSN, check: echo long-enough}", {}, "error: committed unmasked"),
        ("{secrets: DSN, loops: {a: {secrets: HOME}}}", {}, None),
        (
            format_clearance_config("internal"),
            {"tasks": format_task("metadata: {toolIds: payroll}")},
            "error: cleared only for internal",
        ),
        (format_clearance_config("internal") + "planner: {use: model}", {}, "error: the planner exposes"),
        (format_clearance_config("secret"), {"tasks": format_task("metadata: {toolIds: payroll}")}, None),
        (format_clearance_config("top"), {}, "error: not one of"),
        (TOOLS_CONFIG + "loops: {a: {tools: payroll}}", {}, "info: no `clearance`"),
    ],
    "effect-class": [
        (format_reviewer_config("tools: deploy"), {}, 'error: the reviewer "r" is limited to "read"'),
        (format_reviewer_config("tools: deploy, effect: destructive"), {}, None),
        (TOOLS_CONFIG + "loops: {a: {tools: deploy}}", {"toggles": "a: report-only"}, 'error: is limited to "read"'),
        (TOOLS_CONFIG + "loops: {a: {tools: search, report_only: true}}", {}, None),
        (
            TOOLS_CONFIG,
            {"tasks": format_task("metadata: {toolIds: deploy, effect: write}")},
            'error: can reach "destructive"',
        ),
        (TOOLS_CONFIG, {"tasks": format_task("metadata: {toolIds: search, effect: write}")}, None),
        (TOOLS_CONFIG + "effect_classes: [destructive, read]\nloops: {a: {tools: deploy, effect: read}}", {}, None),
        ("loops: {a: {effect: reed}}", {}, "error: not one of"),
    ],
}


@pytest.mark.parametrize(
    ("rule", "config", "options", "expected"), [(rule, *case) for rule, cases in CASES.items() for case in cases]
)
def test_rule_reports_expected_finding(run_rule, monkeypatch, rule, config, options, expected):
    monkeypatch.setenv("PIN", "1234")
    monkeypatch.setenv("DSN", "long-enough")
    findings = run_rule(rule, config, **options)
    assert_finding(findings, expected)
    assert "long-enough" not in str(findings)
