"""End-to-end runs that record the part of the public interface that no declaration lists.

A tour records exit codes, JSON fields, the agent's environment variables and each template's variables. It runs with a
release's templates as the project's overrides. The recorded strings are compared with the pinned ones, so their
wording must not change.
"""

import json
import os
import shlex
import shutil
import sys
from contextlib import chdir, closing, contextmanager, redirect_stderr
from io import StringIO
from pathlib import Path
from unittest.mock import patch

import jinja2

from orchestrator.cli import main
from orchestrator.system.templates import Templates
from tests.delivery import mock_forges
from tests.formats.surface import describe_shape
from tests.support.project import CHECK, FIX_ALL, FIX_ONE, wait_for_exit

OVERRIDES = "planifest-overrides/templates"
DEMO = Path(__file__).resolve().parents[2] / "templates" / "demo" / "pipeline"
REPORT_COST = """echo '{"cost_usd": 0.5, "input_tokens": 9, "output_tokens": 1}' > "$RESULT" """
DUMP_ENVIRONMENT = 'env > "$OUT/variables"'
TEST_SOURCE = "def test_sum():\n    assert 1 + 1 == 2\n"
PETS_SPEC = """\
openapi: 3.1.0
paths:
  /pets:
    get: {operationId: listPets, summary: List the pets.}
    post: {operationId: addPet, summary: Add a pet.}
  /pets/{id}:
    get:
      operationId: getPet
      summary: Get a pet.
      parameters: [{name: id, in: path, required: true, schema: {type: string}}]
  /photos:
    post: {operationId: addPhoto, requestBody: {$ref: "#/nowhere"}}
"""
PLAN_DRAFT = {
    "tasks": [{"id": "a", "name": "First"}, {"id": "b", "name": "Second", "dependencies": ["a"]}],
    "summary": "Two steps.",
}
# A minimal test runner, which finishes before pytest would have started.
RUN_TESTS = """\
import glob, runpy

for file in glob.glob("test_*.py"):
    for name, test in runpy.run_path(file).items():
        if name.startswith("test_"):
            test()
"""
RATE_FILES = {
    "bugs": "one\n",
    "rate.py": "RATE = 20\n",
    "test_rate.py": "from rate import RATE\n\n\ndef test_rate():\n    assert RATE == 20\n",
    "run_tests.py": RUN_TESTS,
}
RAISE_RATE = "echo 'RATE = 21' > rate.py; sed s/20/21/ test_rate.py > edited; mv edited test_rate.py"
PLUGIN_SOURCE = """\
from orchestrator import Adapter, Invocation, Plan, PlanReport, PlanResult, Task, diff


class Agent(Adapter):
    program = "sh"
    install = login = ""
    reports_cost = False

    def invoke(self, request):
        return Invocation(["-c", ": > bugs"])

    def read(self, line, transcript):
        yield line


class Planner:
    def compose(self, request, ctx):
        plan = Plan(id=request.plan.id, goal=request.goal, tasks=[Task(id="a", name="First")])
        return PlanResult(operations=tuple(diff(request.plan, plan)), report=PlanReport(planner="tiny"))

    revise = compose
"""


class InterfaceRecorder:
    """Run commands in `project`, and collect what they expose in `entries`."""

    def __init__(self, project):
        self.project = project
        self.entries = set()

    def record_exit_code(self, subject, exit_code):
        self.entries.add(f"{subject}: exits {exit_code}")

    def record_json(self, command, *args, when=""):
        result = self.project.run_cli(*command.split(), *args, "--json")
        assert result.stdout, result.stderr
        subject = f"{command} --json {when}".strip()
        self.record_exit_code(subject, result.exit_code)
        self.entries.update(describe_shape(subject, result.json))
        return result

    def record_environment(self, subject):
        """Record the variables of the last agent that ran `DUMP_ENVIRONMENT`, except the random child marker."""
        lines = (self.project.external_directory / "variables").read_text().splitlines()
        names = {line.partition("=")[0] for line in lines if line.startswith("ORCHESTRATOR_")}
        self.entries.update(f"{subject}: gets ${name}" for name in names if "_CHILD_" not in name)

    @contextmanager
    def record_templates(self):
        render, get_template = Templates.render, jinja2.Environment.get_template

        def record_variables(templates, name, /, **values):
            self.entries.update(f"{name}: gets {variable}" for variable in values)
            return render(templates, name, **values)

        def record_override(environment, name, *args, **options):
            template = get_template(environment, name, *args, **options)
            if OVERRIDES in template.filename:
                self.entries.add(f"{name}: can be overridden")
            return template

        with (
            patch.object(Templates, "render", record_variables),
            patch.object(jinja2.Environment, "get_template", record_override),
        ):
            yield


def run_tour(name, project, release):
    """Run the tour `name` with the templates of `release`, and return its entries."""
    project.commit({f"{OVERRIDES}/{file.name}": file.read_bytes() for file in (release / "templates").iterdir()})
    recorder = InterfaceRecorder(project)
    with recorder.record_templates():
        TOURS[name](recorder, project)
    return recorder.entries


def run_loop_tour(recorder, project):
    project.commit({"test_sum.py": TEST_SOURCE, "pets.yml": PETS_SPEC})
    recorder.record_json("init", "--agent", "true", "--check", CHECK, "--max-cost", "9")
    agent = project.create_agent(f"{DUMP_ENVIRONMENT}; {REPORT_COST}; {FIX_ONE}; [ $N != 1 ] || : > test_sum.py")
    price = {"input": 1, "output": 2, "cached_input": 0.5, "cache_write": 2}
    config = {
        "agent": "mine",
        "check": CHECK,
        "agents": {"mine": {"use": agent, "model": "small", "price": price}},
        "prices": {"small": price},
        "surfaces": {"pets": {"spec": "pets.yml", "base_url": "https://pets.example.invalid"}},
    }
    project.configure(json.dumps(config))
    notify = f'cat > "{project.external_directory}/notified"'
    flags = ["--cap", "2", "--max-cost", "9", "--max-tokens", "900", "--max-time", "1h", "--notify", notify]

    recorder.record_json("run --dry-run", *flags, "--protect", "check.sh", "--allow-edit", "notes")
    recorder.record_json("run", *flags, when="at the cap")
    recorder.record_environment("a shell agent")
    recorder.entries.update(describe_shape("a notification", json.loads(project.wait_for_file("notified"))))
    recorder.record_json("status")
    recorder.record_json("log", "validate")
    recorder.record_json("toggles")
    recorder.record_json("audit")

    project.write({"test_sum.py": ""})
    recorder.record_json("ratchet check", when="with a weakening")
    project.write({"test_sum.py": TEST_SOURCE})
    project.run_cli("ratchet", "approve", "test_sum.py", "--reason", "it is obsolete")
    record_reports(recorder, project)

    recorder.record_json("extend", "validate", "--cap", "3", "--reason", "once more")
    recorder.record_json("resume")
    recorder.record_json("run", "--id", "idle", when="with nothing to do")
    recorder.record_json("run", "--id", "stuck", "--check", "false", "--agent", "true", "--cap", "1", when="at the cap")
    recorder.record_json("close", "stuck")
    recorder.record_json("loop", "design_critic", when="when it is off")
    recorder.record_json("surface plan", "pets.yml")
    project.run_cli("surface", "approve", "pets.yml", "--all", "--enable", "add_pet")
    recorder.record_json("surface show", "pets.yml")
    project.configure("{agent: 'true', check: 'true', max_cost: 1}")
    recorder.record_json("verify")


def record_reports(recorder, project):
    recorder.record_json("report")
    recorder.record_exit_code("report", project.run_cli("report").exit_code)
    recorder.record_exit_code("report --markdown", project.run_cli("report", "--markdown").exit_code)


def run_plan_tour(recorder, project):
    planner = project.create_agent(f'{DUMP_ENVIRONMENT}; {REPORT_COST}; cat "$OUT/draft"', "planner")
    agent = project.create_agent(f"{DUMP_ENVIRONMENT}; {REPORT_COST}; [ $ORCHESTRATOR_TASK != a ] || {FIX_ALL}")
    project.write({"../draft": json.dumps(PLAN_DRAFT)})
    variants = {"brief": {"guidance": "Be brief."}}
    config = {"agent": agent, "check": CHECK, "planner": {"agent": planner, "variants": variants}}
    project.configure(json.dumps(config))

    recorder.record_exit_code("plan show with no plan", project.run_cli("plan", "show").exit_code)
    recorder.record_json("plan new", "Mend the bugs")
    recorder.record_environment("a planner's shell agent")
    recorder.record_json("plan revise", "Look again")
    recorder.record_json("plan edit group", "later", "For later")
    recorder.record_json("plan edit add", "c", "Third")
    recorder.record_json("plan edit move", "c", "--group", "later")
    recorder.record_json("plan edit set", "b", "check=false", "maxRetries=0")
    recorder.record_json("plan edit release", "c")
    recorder.record_json("plan edit apply", '{"op": "release", "id": "later"}')
    recorder.record_json("plan edit remove", "c")
    recorder.record_json("plan explain", "b")
    recorder.record_json("plan show")
    project.write({"../cycle.yml": "tasks: [{id: a, name: First, dependencies: [a]}]"})
    recorder.record_json("plan validate", "../cycle.yml", when="with a cycle")
    recorder.record_json("plan run --dry-run")
    recorder.record_json("plan run", when="with a task that escalates")
    recorder.record_environment("a task's shell agent")
    recorder.record_json("plan variants")
    record_reports(recorder, project)


def run_pipeline_tour(recorder, project):
    shutil.copytree(DEMO / "project", project.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
    project.write({"run_tests.py": RUN_TESTS})
    project.git("add", ".")
    project.git("commit", "--quiet", "-m", "Start the demo's project")
    flags = [
        *("--agent", _build_python_command(DEMO / "maker.py")),
        *("--reviewer", _build_python_command(DEMO / "reviewer.py")),
        *("--check", _build_python_command("-m", "run_tests")),
    ]

    recorder.record_json("pipeline run", "brief.md", *flags, when="at a gate")
    recorder.record_json("loop", "p0_completeness", *flags)
    recorder.record_json("pipeline run", "brief.md", *flags, when="at a gate")
    recorder.record_exit_code("approve", project.run_cli("approve").exit_code)
    recorder.record_json("pipeline run", "brief.md", *flags)
    record_reports(recorder, project)


def _build_python_command(*args):
    return shlex.join([sys.executable, "-SB", *map(str, args)])


def run_delivery_tour(recorder, project):
    project.commit(RATE_FILES)
    agent = project.create_agent(f"{RAISE_RATE}; {REPORT_COST}")
    flags = ("--id", "rate", "--agent", agent, "--check", _build_python_command("-m", "run_tests"), "--worktree")

    recorder.record_json("run", "Raise the rate to 21", *flags, when="with a proposal")
    recorder.record_json("review", "rate")
    record_reports(recorder, project)
    recorder.record_json("review", "rate", "--accept", when="with --accept")
    recorder.record_json("finish", "rate")
    with closing(mock_forges.GitHub(project)) as forge, patch.dict(os.environ, {forge.token_variable: forge.token}):
        recorder.record_json("finish", "rate", "--pr", "--forge", forge.kind, when="with --pr")
    recorder.record_json("prune")

    metric_flags = ("--metric", "wc -l < bugs", "--target", "0", "--check", "true")
    recorder.record_json("run", "--id", "metric", "--agent", FIX_ALL, *metric_flags, when="with a metric")
    record_reports(recorder, project)


def run_failures_tour(recorder, project):
    recorder.record_exit_code("an unknown flag", project.run_cli("run", "--no-such-flag").exit_code)
    recorder.record_exit_code("an unknown loop", project.run_cli("resume", "no-such-loop").exit_code)
    recorder.record_json(
        "run", "--id", "quota", "--check", CHECK, "--agent", "exit 75", "--quota-wait", "1s", when="at a quota"
    )

    runner = project.start(*project.build_run_args('echo > "$OUT/started"; exec sleep 60'))
    project.wait_for_file("started")
    runner.terminate()
    recorder.record_exit_code("a run that gets SIGTERM", wait_for_exit(runner).exit_code)

    with chdir(project.root), redirect_stderr(StringIO()), patch.object(Templates, "render", side_effect=RuntimeError):
        recorder.record_exit_code("a bug of ours", main(["report"]))


def run_plugins_tour(recorder, project):
    groups = "[orchestrator.agents]\ntiny = tiny:Agent\n[orchestrator.planners]\ntiny = tiny:Planner\n"
    package = {
        "../site/tiny.py": PLUGIN_SOURCE,
        "../site/tiny-1.dist-info/METADATA": "Name: tiny\nVersion: 1\n",
        "../site/tiny-1.dist-info/entry_points.txt": groups,
    }
    project.write(package)

    with patch.dict(os.environ, PYTHONPATH=str(project.external_directory / "site")):
        result = project.run_subprocess("run", "--agent", "tiny", "--check", CHECK)
        plan_result = project.run_subprocess("plan", "new", "Mend the bugs", "--planner", "tiny")

    recorder.record_exit_code("an adapter from the entry point group orchestrator.agents", result.exit_code)
    recorder.record_exit_code("a planner from the entry point group orchestrator.planners", plan_result.exit_code)


TOURS = {
    "loop": run_loop_tour,
    "plan": run_plan_tour,
    "pipeline": run_pipeline_tour,
    "delivery": run_delivery_tour,
    "failures": run_failures_tour,
    "plugins": run_plugins_tour,
}
