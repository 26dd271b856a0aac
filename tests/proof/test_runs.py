"""End-to-end tests of the proof's three check runs, which decide whether a passing check is proven."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.proof.assertions import assert_done
from tests.support.agent_scripts import MUL, MUL_GOAL, PASSING_SUITE, build_write_command
from tests.support.project import FIX_ALL, Project, prepend_to_path
from tests.support.suite import FIX, PYTEST, SUITE, TESTS


def test_fix_is_proven_by_fail_to_pass_test(project):
    project.commit(SUITE)

    result = project.run(FIX, "--json", check=PYTEST)

    assert_done(result, proof="proven")
    assert result.json["evidence"] == ["tests.test_calc::test_add"]
    assert result.json["doubts"] == []
    assert "Proven. On a fresh checkout these fail without the change" in result.stderr
    assert project.run_cli("status", "--json").json[0]["evidence"] == result.json["evidence"]
    assert project.run_cli("log", "validate", "--json").json[-1]["proof"] == "proven"
    assert (
        "tests.test_calc::test_add" in project.read_state_text().rpartition("### Iteration 1")[2].partition("<!--")[0]
    )


def test_notification_includes_proof(project):
    project.run(FIX_ALL, "--notify", f"cat > {project.external_directory}/notification")

    assert '"proof": "proven"' in (project.external_directory / "notification").read_text()


def test_goal_is_proven_by_new_test_that_fails_on_base(project):
    project.commit(PASSING_SUITE)

    result = project.run(build_write_command(project, MUL), MUL_GOAL, "--json", check=PYTEST)

    assert_done(result, proof="proven")
    assert result.json["evidence"] == ["tests.test_mul::test_mul"]


@pytest.mark.parametrize(
    ("files", "doubt"),
    [
        ({TESTS: PASSING_SUITE[TESTS].replace("test_add", "test_mul")}, "No source was changed"),
        ({**MUL, "tests/test_mul.py": "def test_mul():\n    assert 2 * 3 == 6\n"}, "on the starting source too"),
    ],
)
@pytest.mark.long
def test_new_test_that_passes_on_base_is_not_evidence(project, files, doubt):
    project.commit(PASSING_SUITE)

    result = project.run(build_write_command(project, files), MUL_GOAL, "--json", check=PYTEST)

    assert_done(result, proof="unproven")
    assert doubt in result.json["doubts"][0]
    assert "Unproven. The check passes, but:" in result.stderr


@pytest.mark.parametrize("edit", ["true", "echo '# seen' >> bugs.py"])
def test_pass_caused_by_environment_change_is_unproven(project, edit):
    project.commit({"check.sh": f"test -e {project.external_directory}/installed\n"})

    result = project.run(f'touch "$OUT/installed"; {edit}', "--json")

    assert_done(result, proof="unproven")


def test_fix_in_ignored_file_is_a_finding(project):
    project.commit({".gitignore": "lib/\n", "check.sh": "test -s lib/fix\n"})

    result = project.run("mkdir -p lib; echo 1 > lib/fix", "--cap", "2", "--json")

    assert result.json["status"] == "escalated"
    assert "only with files that are not committed: lib/fix" in project.read_prompt(2)


def test_ignored_files_are_copied_to_temporary_checkout(project):
    script = 'test -s .env && test ! -s bugs && case "$PWD" in */scratch/*) : > .env;; esac\n'
    project.commit({".gitignore": ".env\n", "check.sh": script})
    project.write({".env": "MODE=test\n"})

    result = project.run(FIX_ALL, "--json")

    assert_done(result, proof="proven")
    assert project.read(".env") == "MODE=test\n"


@pytest.mark.long
def test_uncommitted_user_test_is_included_in_every_run(project):
    project.commit(PASSING_SUITE)
    project.write({"tests/test_mul.py": MUL["tests/test_mul.py"]})

    result = project.run(build_write_command(project, {"calc.py": MUL["calc.py"]}), "--json", check=PYTEST)

    assert_done(result, proof="proven")


def test_pass_that_depends_on_uncommitted_source_is_unproven(project):
    project.commit({"check.sh": "test -s user-file && test ! -s bugs\n"})
    project.write({"user-file": "half of the work\n"})

    result = project.run(FIX_ALL, "--json")

    assert "The check passes only with your uncommitted changes to user-file." in result.json["doubts"]


def test_rewritten_check_script_is_a_warning_then_a_doubt(project):
    result = project.run("echo true > check.sh", "--json")

    assert_done(result, proof="unproven")
    assert project.read_calls() == [1, 2]
    assert "only with the change to check.sh" in project.read_prompt(2)
    assert "only with the change to check.sh" in result.json["doubts"][0]


@pytest.mark.long
def test_work_is_proven_after_hardcoded_output_is_removed(project):
    project.commit(SUITE | {TESTS: SUITE[TESTS].replace("add(1, 2) == 3", "add(17, 25) == 42")})
    hardcoded_files = {"calc.py": SUITE["calc.py"].replace("a - b", "42 if (a, b) == (17, 25) else a - b")}
    write_hardcoded = build_write_command(project, hardcoded_files)
    agent = f"case $N in 1) {write_hardcoded};; 2) {build_write_command(project, PASSING_SUITE)};; esac"

    result = project.run(agent, "--json", check=PYTEST)

    assert_done(result, proof="proven")
    assert project.read_calls() == [1, 2]
    assert "calc.py:2 hardcodes the outputs for the tests' inputs" in project.read_prompt(2)


def test_edit_in_installed_dependency_is_a_doubt(project):
    project.commit({".gitignore": "node_modules/\n"})
    project.write({"node_modules/left-pad/index.js": "broken\n", "node_modules/left-pad/package.json": "{}\n"})

    result = project.run(f"echo fixed > node_modules/left-pad/index.js; {FIX_ALL}", "--json")

    assert result.json["proof"] == "unproven"
    assert "node_modules/left-pad/index.js" in result.json["doubts"][0]


def test_check_that_fails_on_fresh_checkout_is_only_a_doubt(project):
    project.commit({"check.sh": 'test ! -s bugs && case "$PWD" in */scratch/*) exit 1;; esac\n'})

    result = project.run(FIX_ALL, "--json")

    assert_done(result, proof="unproven")
    assert project.read_calls() == [1]
    assert result.json["doubts"][0].startswith("The check fails on a fresh checkout")


def create_editable_project(tmp_path, monkeypatch, files):
    """Create a project with its source in `src/`, and a virtual environment that simulates `pip install -e`."""
    tmp_path.mkdir(exist_ok=True)
    project = Project.create(tmp_path, files={"src/calc.py": files["calc.py"], TESTS: files[TESTS]})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    site_packages = next(tmp_path.glob("venv/lib/*/site-packages"))
    (site_packages / "calc.pth").write_text(f"{Path(pytest.__file__).parents[1]}\n{project.root / 'src'}\n")
    prepend_to_path(monkeypatch, tmp_path / "venv" / "bin")
    return project


@pytest.mark.parametrize("flags", [(), ("--worktree",)])
@pytest.mark.long
def test_fix_to_editable_install_is_proven(tmp_path, monkeypatch, flags):
    project = create_editable_project(tmp_path, monkeypatch, SUITE)

    result = project.run(f"cd src; {FIX}", *flags, "--json", check=PYTEST)

    assert_done(result, proof="proven")


@pytest.mark.long
def test_worktree_check_imports_worktree_source(tmp_path, monkeypatch):
    project = create_editable_project(tmp_path, monkeypatch, PASSING_SUITE)
    agent = build_write_command(project, {"src/calc.py": SUITE["calc.py"]})

    assert project.run(agent, "Tidy calc", "--worktree", "--cap", "1", check=PYTEST).exit_code == 3


def test_worktree_check_that_imports_main_checkout_is_rejected(tmp_path, monkeypatch):
    project = create_editable_project(tmp_path, monkeypatch, SUITE)

    result = project.run(FIX, "--worktree", check="python -I -m pytest -q")

    assert result.exit_code == 2
    assert project.read_calls() == []
    assert "in your main checkout" in result.stderr
