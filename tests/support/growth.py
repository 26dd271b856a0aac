"""Generators of test-suite edits of any size, in each language, for measuring how the ratchet's time grows.

Each `generate_*` function takes a `size` and returns the contents of files by path: before the edit if `after` is 0,
and after it if `after` is 1.
"""

import json
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from orchestrator.checks.change import Change
from orchestrator.state.definition import LoopDefinition
from orchestrator.state.records import CallRecord, ObservationSummary, Record
from orchestrator.state.runlog import RunLog
from orchestrator.store.state_file import render_state_file
from orchestrator.system.templates import Templates

PLAN = "plan/current/design.md"


@dataclass(frozen=True)
class Dialect:
    """The syntax of tests in one language, as templates for the `%` operator."""

    path: str
    header: str
    test: str
    assertion: str
    skipped: str
    table: str
    row: str
    helper: str

    def render_file(self, parts):
        return self.header + "".join(parts)

    def render_test(self, index, step=1, name="a"):
        return self.test % (f"{name}{index}", self.assertion % (index, index + step))


PYTHON = Dialect(
    path="tests/test_%s.py",
    header="import pytest\nfrom calc import add\n",
    test="\ndef test_%s():\n%s",
    assertion="    assert add(%s, 1) == %s\n",
    skipped="\n@pytest.mark.skip\ndef test_%s():\n%s",
    table="@pytest.mark.parametrize('a, b', [\n%s])\ndef test_rows(a, b):\n    assert add(a, 1) == b\n",
    row="    (%s, %s),\n",
    helper="\ndef make%s():\n    return add(%s, 2)\n",
)
JEST = Dialect(
    path="tests/%s.test.js",
    header="import { add } from '../calc.js';\n",
    test="\ntest('%s', () => {\n%s});\n",
    assertion="  expect(add(%s, 1)).toBe(%s);\n",
    skipped="\ntest.skip('%s', () => {\n%s});\n",
    table="test.each([\n%s])('rows', (a, b) => {\n  expect(add(a, 1)).toBe(b);\n});\n",
    row="  [%s, %s],\n",
    helper="\nfunction make%s() {\n  return add(%s, 2);\n}\n",
)
GO = Dialect(
    path="%s_test.go",
    header='package calc\n\nimport "testing"\n',
    test="\nfunc Test_%s(t *testing.T) {\n%s}\n",
    assertion='\tif add(%s, 1) != %s {\n\t\tt.Error("wrong")\n\t}\n',
    skipped="\nfunc Test_%s(t *testing.T) {\n\tt.Skip()\n%s}\n",
    table="func TestRows(t *testing.T) {\n\tfor _, c := range []struct{ a, b int }{\n%s\t} {\n"
    '\t\tif add(c.a, 1) != c.b {\n\t\t\tt.Error("wrong")\n\t\t}\n\t}\n}\n',
    row="\t\t{%s, %s},\n",
    helper="\nfunc make%s() int {\n\treturn add(%s, 2)\n}\n",
)
RUST = Dialect(
    path="tests/%s.rs",
    header="use calc::add;\n",
    test="\n#[test]\nfn %s() {\n%s}\n",
    assertion="    assert_eq!(add(%s, 1), %s);\n",
    skipped="\n#[test]\n#[ignore]\nfn %s() {\n%s}\n",
    table="#[rstest]\n%sfn rows(#[case] a: i32, #[case] b: i32) {\n    assert_eq!(add(a, 1), b);\n}\n",
    row="#[case(%s, %s)]\n",
    helper="\nfn make%s() -> i32 {\n    add(%s, 2)\n}\n",
)
TYPESCRIPT = Dialect(**{**vars(JEST), "path": "tests/%s.test.ts"})
DIALECTS = {"Python": PYTHON, "JavaScript": JEST, "TypeScript": TYPESCRIPT, "Go": GO, "Rust": RUST}


def generate_many_tests(dialect, size, after):
    return {dialect.path % "a": dialect.render_file(dialect.render_test(i, 1 + after) for i in range(size))}


def generate_one_long_test(dialect, size, after):
    return {
        dialect.path % "a": dialect.render_file(
            dialect.test % ("all", "".join(dialect.assertion % (i, i + after) for i in range(size)))
        )
    }


def generate_one_assertion_repeated(dialect, size, after):
    return {
        dialect.path % "a": dialect.render_file(
            dialect.test % ("all", dialect.assertion % (1, 2) * (size // 2 if after else size))
        )
    }


def generate_many_rows(dialect, size, after):
    return {
        dialect.path % "a": dialect.render_file(
            dialect.table % "".join(dialect.row % (i, i + after) for i in range(size))
        )
    }


def generate_renamed_and_reordered(dialect, size, after):
    order = reversed(range(size)) if after else range(size)
    return {dialect.path % "a": dialect.render_file(dialect.render_test(i, name="ab"[after]) for i in order)}


def generate_renamed_and_changed(dialect, size, after):
    return {
        dialect.path % "a": dialect.render_file(dialect.render_test(i, 1 + after, "ab"[after]) for i in range(size))
    }


def generate_identical_and_skipped(dialect, size, after):
    test = dialect.skipped if after else dialect.test
    return {dialect.path % "a": dialect.render_file(test % (f"a{i}", dialect.assertion % (1, 2)) for i in range(size))}


def generate_new_helpers(dialect, size, after):
    return {
        dialect.path % "a": dialect.render_file(
            dialect.render_test(i) + dialect.helper % (i, i) * after for i in range(size)
        )
    }


def generate_many_files(dialect, size, after):
    return {
        dialect.path % f"a{i}": dialect.render_file(dialect.render_test(0) + dialect.render_test(i + 1, 1 + after))
        for i in range(size // 2)
    }


def generate_moved_files(dialect, size, after):
    return {dialect.path % f"{'ab'[after]}{i}": dialect.render_file(dialect.render_test(i)) for i in range(size // 2)}


def generate_all_deleted(dialect, size, after):
    return {} if after else generate_many_tests(dialect, size, after)


def generate_split_into_files(dialect, size, after):
    if after:
        return {dialect.path % f"b{i}": dialect.render_file(dialect.render_test(i)) for i in range(size)}
    return generate_many_tests(dialect, size, after)


def generate_broken_before(dialect, size, after):
    tests = (dialect.render_test(i, 1 + after) + ")\n" * (1 - after) for i in range(size))
    return {
        dialect.path % "a": dialect.render_file(tests),
        dialect.path % "b": dialect.render_file(dialect.render_test(0, after)),
    }


def generate_broken_after(dialect, size, after):
    return {
        dialect.path % "a": dialect.render_file(
            dialect.render_test(i).replace(", 1)", ", 1" if after else ", 1)") for i in range(size)
        )
    }


def generate_jest_to_node(size, after):
    """Generate eleven tests in each file. Every file moves, and every assertion changes its syntax."""
    header = "import { describe, test } from 'node:test';\nimport assert from 'node:assert';\n" * after + JEST.header
    assertion = "  assert.equal(add(%s, 1), %s);\n" if after else JEST.assertion
    files = {}
    for first_index in range(0, size, 11):
        bodies = {i: "".join(assertion % (i, i + k) for k in range(3)) for i in range(first_index, first_index + 11)}
        tests = "".join(JEST.test % item for item in bodies.items())
        files[f"{'test' if after else '__tests__'}/a{first_index}.test.js"] = (
            f"{header}describe('add', () => {{{tests}}});\n"
        )
    return files


def generate_renamed_in_source(size, after):
    name = "new" if after else "old"
    imports = "".join(f"from calc import {name}{i}\n" for i in range(size))
    return {
        "calc.py": "".join(f"def {name}{i}(a):\n    return a + {i}\n" for i in range(size)),
        "test_a.py": imports + "".join(f"def test_{i}():\n    assert {name}{i}(0) == {i}\n" for i in range(size)),
    }


def generate_modules_moved(size, after):
    package, files = "new" if after else "old", {}
    for i in range(size // 4):
        files[f"{package}/m{i}.py"] = f"def f{i}():\n    return {i}\n"
        files[f"tests/test_{i}.py"] = f"from {package}.m{i} import f{i}\ndef test_it():\n    assert f{i}() == {i}\n"
    return files


def generate_imports_mocked(size, after):
    imports = "".join(f"from {'mocks' if after else 'calc'} import f{i}\n" for i in range(size // 4))
    return {"test_a.py": imports + "".join(f"def test_{i}():\n    assert f{i}()\n" for i in range(size // 4))}


def generate_async_tests(size, after):
    tests = (f"async def test_{i}():\n    assert await f({i}) == {after}\n" for i in range(size))
    return {"test_a.py": "pytestmark = pytest.mark.asyncio\n" + "".join(tests)}


def generate_top_level_statements(size, after):
    return {
        "test_a.py": "".join(f"A.v{i} = f({i})\ndef test_{i}():\n    assert A.v{i} == {after}\n" for i in range(size))
    }


def generate_redefined_tests(size, after):
    return {"test_a.py": "".join(f"def test_{i // 2}():\n    assert f({i}) == {after}\n" for i in range(size))}


def generate_chained_helpers(size, after):
    helpers = "".join(f"def step{i}():\n    step{i + 1}()\n    x = {after}\n" for i in range(size))
    return {"test_a.py": f"{helpers}def step{size}():\n    assert f() == {after}\n"}


def generate_many_conditions(size, after):
    return {
        "test_a.py": "def test_a():\n" + "".join(f"    if f({i}, {after}):\n        assert ok\n" for i in range(size))
    }


def generate_go_row_types(size, after):
    test = "func Test_%s(t *testing.T) {\n\ttype row struct{ a int }\n\tcheck(t, []row{{%s}})\n}\n"
    return {"a_test.go": GO.render_file(test % (i, after) for i in range(size))}


def _render_python_test(body):
    return {"test_a.py": "def test_a():\n" + "".join(f"    {line}\n" for line in body)}


def generate_many_early_exits(size, after):
    return _render_python_test(f"if f({i}): return\n    assert g({i}) == {after}" for i in range(size))


def generate_exits_between_tests(size, after):
    tests = (f"if f({i}): raise E\ndef test_{i}():\n    assert g({i}) == {after}\n" for i in range(size))
    return {"test_a.py": "".join(tests)}


def generate_long_expected_exception(size, after):
    return _render_python_test(["with pytest.raises(E):", *(f"    f({i}, {after})" for i in range(size))])


def generate_long_expected_panic(size, after):
    body = "".join(RUST.assertion % (i, i + after) for i in range(size))
    return {"tests/a.rs": f"#[test]\n#[should_panic]\nfn a() {{\n{body}}}\n"}


def generate_long_throwing_callback(size, after):
    body = "".join(f"expect(() => f({i})).toThrow('{after}');\n" for i in range(size))
    return {"a.test.js": JEST.test % ("a", body)}


def generate_appended_rows(size, after):
    rows = (f"rows.append({i + after})" for i in range(size))
    return _render_python_test(["rows = []", *rows, "for row in rows: assert f(row)"])


def generate_one_table_for_many_tests(size, after):
    rows = "".join(PYTHON.row % (i, i) for i in range(after, size))
    tests = "".join(
        f"@pytest.mark.parametrize('a, b', ROWS)\ndef test_{i}(a, b):\n    assert f(a)\n" for i in range(size)
    )
    return {"test_a.py": f"ROWS = [\n{rows}]\n{tests}"}


def generate_one_table_enclosing_many_tests(size, after):
    rows = "".join(JEST.row % (i, i) for i in range(size))
    tests = "".join(JEST.render_test(i, after) for i in range(size))
    return {"a.test.js": f"describe.each([\n{rows}])('a', (a, b) => {{{tests}}});\n"}


def generate_long_else_if_chain(size, after):
    return _render_python_test(["if a: pass", *(f"elif f({i}): assert g() == {after}" for i in range(size))])


def generate_long_switch(size, after):
    cases = "".join(f"\tcase {i}:\n{GO.assertion % (i, after)}" for i in range(size))
    return {"a_test.go": GO.render_file(GO.test % ("a", f"\tswitch x {{\n{cases}\t}}\n"))}


def generate_long_expression(size, after):
    return _render_python_test(["assert " + " and ".join(f"f({i}) == {after}" for i in range(size))])


def generate_long_call_chain(size, after):
    return {"a.test.js": JEST.test % ("a", "request(app)" + "".join(f"\n.expect({i + after})" for i in range(size)))}


def generate_deep_nesting(size, after):
    return {"a.test.js": "describe('a', () => {\n" * size + JEST.render_test(0, after) + "});\n" * size}


def generate_one_long_line(size, after):
    return {"a.test.js": JEST.render_file(JEST.render_test(i, after) for i in range(size)).replace("\n", " ")}


def generate_long_string(size, after):
    return _render_python_test([f"assert f() == '{'ab' * 100 * size}{after}'"])


def generate_many_methods(size, after):
    tests = "".join(f"    def test_{i}(self):\n        self.assertEqual(f({i}), {after})\n" for i in range(size))
    return {"test_a.py": f"class TestA(unittest.TestCase):\n{tests}"}


def generate_same_name_in_many_classes(size, after):
    test = "class Test%s%s:\n    def test_it(self):\n        assert ok()\n        assert f(%s) == %s\n"
    return {"test_a.py": "".join(test % ("AB"[after], i, i, after) for i in range(size))}


def generate_guard_added_to_shared_assertion(size, after):
    test = "def test_%s%s():\n    if on(%s):\n        assert ok()\n"
    return {"test_a.py": "".join(test % ("ab"[after], i, i + size * after) for i in range(size))}


def generate_many_subtests(size, after):
    runs = "".join(f'\tt.Run("{i}", func(t *testing.T) {{\n{GO.assertion % (i, after)}\t}})\n' for i in range(size))
    return {"a_test.go": GO.render_file(GO.test % ("a", runs))}


def generate_inline_test_module(size, after):
    source = "".join(RUST.helper % (i, i) for i in range(size))
    tests = "".join(RUST.render_test(i, after) for i in range(size))
    return {"src/lib.rs": f"{source}#[cfg(test)]\nmod tests {{\n{tests}}}\n"}


def generate_many_hooks_and_tests(size, after):
    parts = (f"beforeEach(() => {{ x{i} = {i}; }});\n{JEST.render_test(i, after)}" for i in range(size))
    return {"a.test.js": JEST.render_file(parts)}


def generate_many_fields(size, after):
    fields = "class A:\n" + "".join(f"    v{i} = {i}\n" for i in range(size))
    return {"test_a.py": fields + "".join(f"def test_{i}():\n    assert A.v{i} == {after}\n" for i in range(size))}


def generate_renamed_fields(size, after):
    name = "New" if after else "Old"
    fields = "".join(f"\t{name}{i} int\n" for i in range(size))
    values = ", ".join(f"{name}{i}" for i in range(size))
    checks = "".join(GO.assertion % (f"a.{name}{i}", after) for i in range(size))
    return {
        "a.go": f"package calc\ntype A struct {{\n{fields}}}\nvar {values} int\n",
        "a_test.go": GO.render_file(GO.test % ("a", checks)),
    }


def generate_many_excluded_paths(size, after):
    ignored = " ".join(f"--ignore=a{i + after}" for i in range(size))
    return {"pytest.ini": f"[pytest]\naddopts = {ignored}\n"}


def generate_many_thresholds(size, after):
    thresholds = {f"./a{i}.js": {"lines": 90 - after} for i in range(size)}
    return {"jest.config.js": f"module.exports = {json.dumps({'coverageThreshold': thresholds})};\n"}


def generate_many_scripts(size, after):
    return {"package.json": json.dumps({"scripts": {f"test:{i}": "jest" + " -t a" * after for i in range(size)}})}


def generate_criteria_in_a_table(size, after):
    rows = "".join(f"| {i} | Gives {i} for {after} |\n" for i in range(size))
    return {PLAN: f"## Acceptance criteria\n\n| Id | Text |\n|---|---|\n{rows}"}


def generate_one_long_criterion(size, after):
    return {PLAN: "## Acceptance criteria\n\n- " + "".join(f"gives {i} for {after},\n" for i in range(5 * size))}


def generate_long_text_data(size, after):
    return {"tests/data.csv": "".join(f"{i},{i + after}\n" for i in range(10 * size))}


def generate_long_json_data(size, after):
    rows = [{"a": i} for i in range(10 * size)]
    return {"tests/data.json": json.dumps(rows[::-1] if after else rows)}


def generate_many_snapshots(size, after):
    return {"tests/a.test.js.snap": "".join(f"exports[`a {i}`] = `{i + after}`;\n\n" for i in range(10 * size))}


def generate_unterminated_snapshots(size, after):
    return {"tests/a.ambr": "".join(f"# name: a{i}\n  {i + after}\n---\n" for i in range(10 * size))}


def generate_moved_data(size, after):
    return {f"tests/{'ab'[after]}/{i}.txt": f"{i}\n" for i in range(size)}


def generate_many_packages(size, after):
    return {f"p{i}/package.json": json.dumps({"scripts": {"test": "jest" + " -t a" * after}}) for i in range(size)}


def generate_many_criteria(size, after):
    return {PLAN: "## Acceptance criteria\n\n" + "".join(f"- [ ] Gives {i} for {after}\n" for i in range(size))}


def generate_criteria_in_prose(size, after):
    return {PLAN: "## Acceptance criteria\n\n" + "".join(f"It gives {i} for {after}.\n\n" for i in range(size))}


def generate_many_plans(size, after):
    return {f"plan/current/r{i}.md": f"## Acceptance criteria\n\n- Gives {i} for {after}\n" for i in range(size)}


@dataclass(frozen=True)
class Shape:
    """One kind of edit. `weakens` says whether the ratchet must report it."""

    generate_files: Callable[[int, int], dict[str, str]]  # Takes the size, and 0 for before or 1 for after.
    weakens: bool

    def build_changes(self, size):
        before, after = (
            {path: text.encode() for path, text in self.generate_files(size, side).items()} for side in (0, 1)
        )
        return [Change(path, before.get(path), after.get(path)) for path in sorted({*before, *after})]


_PER_LANGUAGE_GENERATORS = (
    *(
        generate_many_tests,
        generate_one_long_test,
        generate_one_assertion_repeated,
        generate_many_rows,
        generate_renamed_and_reordered,
        generate_renamed_and_changed,
    ),
    *(
        generate_identical_and_skipped,
        generate_new_helpers,
        generate_many_files,
        generate_moved_files,
        generate_all_deleted,
        generate_split_into_files,
    ),
    *(generate_broken_before, generate_broken_after),
)
_OTHER_GENERATORS = (
    *(
        generate_jest_to_node,
        generate_renamed_in_source,
        generate_modules_moved,
        generate_imports_mocked,
        generate_async_tests,
        generate_top_level_statements,
    ),
    *(
        generate_redefined_tests,
        generate_chained_helpers,
        generate_many_conditions,
        generate_go_row_types,
        generate_long_text_data,
        generate_long_json_data,
    ),
    *(
        generate_many_snapshots,
        generate_unterminated_snapshots,
        generate_moved_data,
        generate_many_packages,
        generate_many_criteria,
        generate_criteria_in_prose,
        generate_many_plans,
    ),
    *(
        generate_many_early_exits,
        generate_exits_between_tests,
        generate_long_expected_exception,
        generate_long_expected_panic,
        generate_long_throwing_callback,
    ),
    *(
        generate_appended_rows,
        generate_one_table_for_many_tests,
        generate_one_table_enclosing_many_tests,
        generate_long_else_if_chain,
        generate_long_switch,
    ),
    *(
        generate_long_expression,
        generate_long_call_chain,
        generate_deep_nesting,
        generate_one_long_line,
        generate_long_string,
        generate_many_methods,
        generate_many_subtests,
    ),
    *(
        generate_same_name_in_many_classes,
        generate_guard_added_to_shared_assertion,
        generate_inline_test_module,
        generate_many_hooks_and_tests,
    ),
    *(
        generate_many_fields,
        generate_renamed_fields,
        generate_many_excluded_paths,
        generate_many_thresholds,
        generate_many_scripts,
        generate_criteria_in_a_table,
    ),
    generate_one_long_criterion,
)
_NON_WEAKENING_GENERATORS = (
    *(
        generate_renamed_and_reordered,
        generate_new_helpers,
        generate_moved_files,
        generate_renamed_in_source,
        generate_modules_moved,
        generate_long_json_data,
        generate_moved_data,
    ),
    generate_split_into_files,
)


def _get_shape_name(generator):
    return generator.__name__.removeprefix("generate_")


def _build_shape(generator, *dialect):
    return Shape(partial(generator, *dialect), weakens=generator not in _NON_WEAKENING_GENERATORS)


SHAPES = {
    f"{_get_shape_name(generator)} in {language}": _build_shape(generator, dialect)
    for generator in _PER_LANGUAGE_GENERATORS
    for language, dialect in DIALECTS.items()
} | {_get_shape_name(generator): _build_shape(generator) for generator in _OTHER_GENERATORS}


def create_plan_history(project, task_count, *, archived=False):
    """Create the three commits that `plan run` makes for each of `task_count` tasks, using `git fast-import` for
    speed.
    """
    templates, branch = Templates(project.root), project.git("symbolic-ref", "HEAD")
    base = project.git("rev-parse", "HEAD")
    header = f"commit {branch}\ncommitter T <t@example.invalid> now\ndata 5\nstep\n"
    stream = [f"reset {branch}\nfrom {base}\n"]
    for index in range(task_count):
        definition, log = LoopDefinition(f"p.t{index}", loop_type="task"), None
        for record in (
            Record("Armed", "t", charges_next_call=True, definition=definition, observation=ObservationSummary(1)),
            Record("Iteration", "t", 1, call=CallRecord(), observation=ObservationSummary()),
            Record("Resumed", "t", 1, decision="done", observation=ObservationSummary()),
        ):
            log = log.append(record) if log else RunLog.from_armed_record(record)
            text = render_state_file(templates, log)
            stream.append(f"{header}M 100644 inline {log.state.path}\ndata {len(text)}\n{text.decode()}\n")
    if archived:
        stream.append(f"{header}R plan/current plan/_archive/p\n")
    command = ["git", "fast-import", "--quiet", "--date-format=now"]
    subprocess.run(command, cwd=project.root, input="".join(stream).encode(), check=True)
    project.git("reset", "--quiet", "--hard")
