"""Per-test results and diagnostics from Go, Rust, C and the oldest supported Python."""

import subprocess

import pytest

from tests.runners.conftest import TOOLS_DIRECTORY
from tests.support.checks import get_outcomes, list_identities, list_summaries, run_check

pytestmark = pytest.mark.runners

GO_MOD = {"go.mod": "module calc\n\ngo 1.21\n"}
GO_TESTS = """package calc

import "testing"

func TestAdds(t *testing.T) { print("noise") }
func TestLater(t *testing.T) { t.Skip() }
func TestTotals(t *testing.T) {
	t.Run("empty", func(t *testing.T) { t.Parallel() })
	t.Run("full", func(t *testing.T) { t.Parallel(); t.Error("wrong total") })
}
"""
CARGO_FILES = {
    "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n',
    ".gitignore": "/target\nCargo.lock\n",
}
RUST_LIBRARY = """/// ```
/// assert_eq!(calc::add(1, 2), 3);
/// ```
pub fn add(a: i32, b: i32) -> i32 { a - b }

#[cfg(test)]
mod tests {
    #[test] fn adds() { println!("noise"); assert_eq!(super::add(1, 2), 3); }
    #[test] #[should_panic] fn panics() { panic!(); }
    #[test] #[ignore] fn later() {}
}
"""


@pytest.mark.parametrize("flags", ["", "-v", "-json"])
def test_go_reports_each_test_of_each_package(project, flags):
    project.write({**GO_MOD, "a_test.go": GO_TESTS, "sub/a_test.go": GO_TESTS.partition("func TestLater")[0]})

    observation = run_check(project, f"go test {flags} ./...")

    assert get_outcomes(observation) == {
        "calc::TestAdds": "passed",
        "calc::TestLater": "skipped",
        "calc::TestTotals/empty": "passed",
        "calc::TestTotals/full": "failed",
        "calc/sub::TestAdds": "passed",
    }
    assert list_summaries(observation) == ["calc::TestTotals/full: wrong total"]


def test_go_json_attributes_output_of_parallel_tests(project):
    tests = """var started, finished = make(chan bool), make(chan bool)
func TestFirst(t *testing.T) { t.Parallel(); started <- true; t.Error("first cause"); finished <- true }
func TestSecond(t *testing.T) { t.Parallel(); <-started; <-finished; t.Error("second cause") }
"""
    project.write({**GO_MOD, "a_test.go": GO_TESTS.partition("func")[0] + tests})

    observation = run_check(project, "go test -json -parallel 2")

    assert list_summaries(observation) == ["calc::TestFirst: first cause", "calc::TestSecond: second cause"]


def test_go_build_failure_creates_package_placeholder(project):
    project.write({**GO_MOD, "a_test.go": GO_TESTS.replace('print("noise")', "Mul()")})

    observation = run_check(project, "go test ./...")

    assert observation.tests == ("calc::*",)
    assert list_summaries(observation) == ["calc: undefined: Mul"]


def test_go_panic_is_reported_with_cause(project):
    project.write({**GO_MOD, "a_test.go": GO_TESTS.replace('print("noise")', 'panic("boom")')})
    assert list_summaries(run_check(project, "go test"))[0].startswith("calc::TestAdds: panic: boom")


@pytest.mark.parametrize("junit", [None, "report.xml"])
def test_go_cache_does_not_replay_results(project, junit):
    project.write({**GO_MOD, "a_test.go": GO_TESTS.partition("func TestLater")[0]})
    run_check(project, "go test ./...", junit)

    run_check(project, "go vet ./... && go test ./... > output", junit)

    assert "ok  \tcalc" in project.read("output")
    assert "(cached)" not in project.read("output")


def test_saved_goflags_are_preserved(project):
    subprocess.run(["go", "env", "-w", "GOFLAGS=-run=Adds"], check=True)
    project.write({**GO_MOD, "a_test.go": GO_TESTS})
    assert get_outcomes(run_check(project, "go test")) == {"calc::TestAdds": "passed"}


@pytest.mark.parametrize("flags", ["", "-- --nocapture --test-threads 1"])
def test_cargo_reports_each_test(project, flags):
    project.write({**CARGO_FILES, "src/lib.rs": RUST_LIBRARY})

    observation = run_check(project, f"cargo test --no-fail-fast {flags}")

    assert get_outcomes(observation) == {
        "calc::tests::adds": "failed",
        "calc::tests::later": "skipped",
        "calc::tests::panics": "passed",
        "calc::src/lib.rs - add": "failed",
    }


def test_rust_fix_that_moves_doctest_is_proven(project):
    project.commit({**CARGO_FILES, "src/lib.rs": RUST_LIBRARY})
    fix = "{ echo '// Sums.'; sed 's/a - b/a + b/' src/lib.rs; } > new; mv new src/lib.rs"

    result = project.run(fix, "--cap=1", "--json", check="cargo test --no-fail-fast")

    assert result.json["evidence"] == ["calc::src/lib.rs - add", "calc::tests::adds"], result.text


@pytest.mark.parametrize(
    ("command", "file", "text"),
    [
        ("cargo check -q", "src/lib.rs", "pub fn f() { missing(); }\n"),
        ("go build ./...", "a.go", "package calc\n\nfunc f() { missing() }\n"),
        ("cc -c a.c", "a.c", "int f(void) { return missing; }\n"),
    ],
)
def test_compiler_finding_identity_ignores_line_number(project, command, file, text):
    project.write({**CARGO_FILES, **GO_MOD, file: text})
    baseline = run_check(project, command)
    project.write({file: f"// a note\n{text}"})

    assert [(finding.file, "missing" in finding.summary) for finding in baseline.findings] == [(file, True)]
    assert list_identities(run_check(project, command)) == list_identities(baseline)


@pytest.mark.parametrize("runner", ["pytest", "unittest"])
def test_oldest_python_reports_results(project, runner):
    project.write({"test_a.py": "import unittest\nclass A(unittest.TestCase):\n    def test_a(self): pass\n"})
    observation = run_check(project, f"{TOOLS_DIRECTORY}/runners/old/bin/python -m {runner}")
    assert get_outcomes(observation) == {"test_a.A::test_a": "passed"}
