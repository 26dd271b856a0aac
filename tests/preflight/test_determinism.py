"""The determinism rule, and the static inspection of plug-ins."""

import ast

import pytest

from orchestrator.preflight.impurity import find_impure_uses
from tests.preflight.conftest import assert_finding


@pytest.mark.parametrize(
    ("source", "names"),
    [
        ("import time as t\nt.time()", ["time.time"]),
        ("from datetime import datetime as d\nd.now()", ["datetime.datetime.now"]),
        ("from random import choice as pick\npick(x)", ["random.choice"]),
        ("import uuid\nnew = uuid.uuid4\nnew()", ["uuid.uuid4"]),
        ("import uuid\nfield(default_factory=uuid.uuid4)", ["uuid.uuid4"]),
        ("def f():\n from urllib import request\n request.urlopen(u)", ["urllib.request.urlopen"]),
        ("import random\nrandom.Random()", ["random.Random"]),
        ("import time\nctx.decide('k', time.time(), lambda s: 1)", ["time.time"]),
        ("import time\ndef f(s): return time.time()\nctx.decide('k', 1, f)\nf(0)", ["time.time"]),
        ("import random\nrandom.Random(7).random()", []),
        ("import time, uuid\ntime.sleep(1); time.gmtime(0); uuid.uuid5(a, b)", []),
        ("import random\ndef f(random): return random.choice(x)", []),
        ("import time\nctx.decide('k', 1, lambda s: time.time())", []),
        ("import time\ndef g(): return time.time()\ndef f(s): return g()\nctx.decide('k', 1, decider=f)", []),
        ("import time\nclass P:\n def f(self, s): time.time()\n def g(self, c): c.decide('k', 1, self.f)", []),
        ("import time, functools\ndef f(a, s): time.time()\nctx.decide('k', 1, functools.partial(f, 1))", []),
    ],
)
def test_impure_uses_are_reported_only_outside_deciders(source, names):
    assert [use.name for use in find_impure_uses(ast.parse(source))] == names


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("import requests\nrequests.get(url)", "error: `requests.get` uses the network"),
        ("import time\ntime.time()  # verify: allow", None),
        ("print(1)", None),
        ("def (", "info: cannot parse"),
        ("__import__(name).now()", "info: prevents static analysis"),
    ],
)
def test_loop_code_is_analysed(run_rule, source, expected):
    assert_finding(run_rule("determinism", "loop_code: loops/", files={"loops/todo.py": source}), expected)


def test_missing_code_is_not_reported_as_clean(run_rule):
    assert_finding(run_rule("determinism"), "info: not analysed")
    assert_finding(run_rule("determinism", "loop_code: gone.py"), "warning: matches no Python file")


def test_plugins_are_analysed_without_import(run_rule, install_plugin):
    marker_file = install_plugin("import time\nclass Planner:\n    reach = ('deploy',)\n    made = time.time()")
    config = "{agent: vendor, max_cost: 1, planner: {use: vendor}}"
    assert_finding(run_rule("determinism"), "warning: reads the clock")
    assert_finding(run_rule("determinism", config), "error: reads the clock")
    assert_finding(run_rule("capability-compat", config), 'error: reaches "deploy"')
    assert_finding(run_rule("capability-compat", "{planner: {use: vendor}, capabilities: {deploy: {}}}"), None)
    assert_finding(run_rule("placement-compat", config), "info: only the plug-in")
    assert_finding(run_rule("resource-compat", config), "info: only the plug-in")
    assert not marker_file.exists()
