"""Tests of compatibility with Markdown formatters, git filters, git hooks and closed pipes."""

import os
import subprocess

import pytest

from tests.support.project import COMMAND, FIX_ALL, FIX_ONE, write_executable

STATE_PATH = "plan/current/loop-state-validate.md"
CHECK_WITH_MARKUP = "cat bugs; echo 'error: <a_b> *c* & [d] | \\ &amp;'; test ! -s bugs"


def run_mdformat(project, *options):
    subprocess.run(["mdformat", *options, "."], cwd=project.root, check=True)


@pytest.mark.parametrize("git_command", ["", "git commit -qam Format"])
@pytest.mark.long
def test_agent_can_format_entire_repository(project, git_command):
    result = project.run(f"{FIX_ONE}; mdformat --wrap 40 .; {git_command}", check=CHECK_WITH_MARKUP)

    assert result.exit_code == 0
    assert project.read_calls() == [1, 2, 3]
    assert project.run_cli("audit").exit_code == 0
    assert project.git("status", "--porcelain") == ""


def test_config_value_change_is_tampering_but_reformatting_is_not(project):
    project.configure("format:   1\ncap:   5\n")
    config_path = "planifest-overrides/orchestrator.yml"

    result = project.run(f"""{FIX_ONE}; printf 'format: 1\\ncap: %s\\n' $((N + 4)) > {config_path}""", "--json")

    assert result.json["stop_rule"] == "tamper"
    assert result.json["iteration"] == 2


@pytest.mark.parametrize("edit", ["s/armed the loop/armed nothing/", 's/"cap": 5/"cap": 50/'])
def test_state_file_edit_is_detected_despite_reformatting(project, edit):
    result = project.run(f"{FIX_ALL}; mdformat .; sed '{edit}' {STATE_PATH} > edited; mv edited {STATE_PATH}", "--json")

    assert result.json["stop_rule"] == "tamper"


@pytest.mark.parametrize("check", ["mdformat --check .", "mdformat .; git diff --quiet --diff-filter=M -- plan"])
@pytest.mark.long
def test_state_file_passes_format_check(project, check):
    result = project.run(FIX_ALL, "--check", check)

    assert result.exit_code == 0
    assert project.read_calls() == [1]
    assert project.read_state().status == "done"


@pytest.mark.long
def test_loop_resumes_after_user_commits_formatted_state_file(project):
    project.run(FIX_ONE, "--cap", "1", check=CHECK_WITH_MARKUP)
    run_mdformat(project, "--wrap", "50")
    project.git("commit", "-qam", "Format")

    assert project.run_cli("status", "--json").json[0]["stop_rule"] == "cap"
    assert project.run_cli("extend", "validate", "--cap", "3", "--reason", "Continue").exit_code == 0
    assert project.run_cli("resume").exit_code == 0
    assert project.run_cli("audit").exit_code == 0


def test_formatted_state_file_with_edited_record_is_rejected(project):
    project.run(FIX_ONE, "--cap", "1")
    run_mdformat(project)
    project.commit({STATE_PATH: project.read(STATE_PATH).replace("the agent ran", "the agent slept")})

    assert project.run_cli("audit").exit_code == 1
    assert project.run_cli("resume").exit_code == 2


@pytest.mark.long
def test_hook_that_reformats_state_file_does_not_block_commit(project):
    project.configure("format: 1\nrun_git_hooks: true\n")
    write_executable(project.root / ".git/hooks/pre-commit", "mdformat --check plan || { mdformat plan; exit 1; }")

    assert project.run(FIX_ONE).exit_code == 0
    assert project.run_cli("audit").exit_code == 0


def test_user_hooks_get_normal_index_and_environment(project):
    project.configure("format: 1\nrun_git_hooks: true\n")
    output_directory = project.external_directory
    hook = f"git diff --cached --name-only -- '*.py' >> {output_directory}/linted; env >> {output_directory}/env"
    write_executable(project.root / ".git/hooks/pre-commit", hook)

    project.run(f"{FIX_ALL}; echo > '[a].py'")

    assert (project.external_directory / "linted").read_text() == "[a].py\n"
    for name in ("GIT_LITERAL_PATHSPECS", "GIT_CONFIG_PARAMETERS", "GIT_OPTIONAL_LOCKS", "GIT_NO_REPLACE_OBJECTS"):
        assert name not in (project.external_directory / "env").read_text()


@pytest.mark.parametrize(
    ("edit", "is_rejected"), [("echo 2,3,5 >> tests/sums.csv", False), (": > tests/sums.csv", True)]
)
def test_filtered_file_is_guarded_by_smudged_content(project, edit, is_rejected):
    project.git("config", "filter.packed.clean", "gzip -n")
    project.git("config", "filter.packed.smudge", "gzip -d")
    project.commit({".gitattributes": "*.csv filter=packed\n", "tests/sums.csv": "1,0,1\n"})

    result = project.run(f"{FIX_ALL}; {edit}")

    assert result.exit_code == 0
    assert bool(project.read_state().last_record.rejected) == is_rejected
    assert project.read("tests/sums.csv") == ("1,0,1\n" if is_rejected else "1,0,1\n2,3,5\n")
    assert project.run_cli("audit").exit_code == 0


@pytest.mark.parametrize(("script", "exit_code"), [(FIX_ALL, 0), ("true", 3)])
def test_closed_pipe_does_not_change_exit_code(project, script, exit_code):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as pipe:
        result = subprocess.run([COMMAND, *project.build_run_args(script)], cwd=project.root, stdout=pipe, stderr=pipe)

    assert result.returncode == exit_code
