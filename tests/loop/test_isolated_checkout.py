"""An isolated checkout keeps the agent away from the user's git state, and works with no flag."""

import shutil
import socket
from pathlib import Path

import pytest

from tests.support.project import CHECK, FILES, FIX_ALL, Project
from tests.support.suite import FIX, PYTEST, SUITE, TESTS

BRANCH = "orchestrator/validate"


def get_checkout_root(project):
    return Path(project.run_cli("status", "--json").json[0]["path"]).parents[2]


def describe_git_state(project):
    refs = project.git("for-each-ref", "refs/heads/main", "refs/heads/idea", "refs/tags", "refs/stash")
    return refs, project.git("status", "--porcelain", "--ignored"), project.read(".git/config")


def test_agent_cannot_change_the_users_git_state(project):
    project.write({"bugs": "an experiment\n"})
    project.git("stash")
    project.git("branch", "idea")
    project.git("tag", "v1")
    expected = describe_git_state(project)
    agent = "git stash clear; git branch -D idea; git tag -d v1; git config user.name Agent; git gc -q --prune=now"

    result = project.run(f"{agent}; {FIX_ALL}", "--worktree")

    assert result.exit_code == 0, result.stderr
    assert describe_git_state(project) == expected
    assert project.git("fsck", "--no-dangling") == ""


def test_agent_sees_the_history_and_a_clean_status(project):
    project.git("tag", "v1")

    project.run(f'git status --porcelain > "$OUT/status"; git describe --tags > "$OUT/tag"; {FIX_ALL}', "--worktree")

    assert (project.external_directory / "status").read_text() == ""
    assert (project.external_directory / "tag").read_text().startswith("v1-1-")


@pytest.mark.parametrize("git_command", ["git commit -qam Work", "git switch -qc other", "rm -rf .git"])
def test_work_is_committed_after_agent_alters_private_repository(project, git_command):
    result = project.run(f"{FIX_ALL}; {git_command}", "--worktree")

    assert result.exit_code == 0, result.stderr
    assert project.git("show", f"{BRANCH}:bugs") == ""


def test_user_config_change_during_a_turn_is_kept(project):
    project.run(f"git -C {project.root} config custom.key value; {FIX_ALL}", "--worktree")

    assert project.git("config", "custom.key") == "value"


def test_user_commit_in_the_checkout_joins_the_branch(project):
    project.run("true", "--worktree", "--cap", "1")
    root = get_checkout_root(project)
    (root / "bugs").write_text("")
    project.git("-C", str(root), "commit", "-qam", "Fix by hand")

    project.run_cli("extend", "validate", "--cap", "2", "--reason", "fixed")
    result = project.run_cli("resume")

    assert result.exit_code == 0, result.stderr
    assert "Fix by hand" in project.git("log", "--format=%s", BRANCH)


def test_user_stash_in_the_checkout_is_kept_under_a_ref(project):
    project.run("true", "--worktree", "--cap", "1")
    root = get_checkout_root(project)
    (root / "bugs").write_text("an idea\n")
    project.git("-C", str(root), "stash")

    project.run_cli("extend", "validate", "--cap", "2", "--reason", "again")

    ref = project.git("for-each-ref", "--format=%(refname)", "refs/orchestrator/validate/checkout-*/stash")
    assert project.git("show", f"{ref}:bugs") == "an idea"


@pytest.mark.long
def test_uncommitted_tests_are_copied_and_other_changes_are_reported(project):
    project.commit({path: text for path, text in SUITE.items() if path != TESTS})
    project.write({TESTS: SUITE[TESTS], "notes.txt": "a draft\n"})
    expected = describe_git_state(project)

    result = project.run(FIX, "--worktree", "--json", check=PYTEST)

    assert result.json["proof"] == "proven"
    assert "notes.txt stay behind" in result.stderr
    assert "--no-worktree" in result.stderr
    assert describe_git_state(project) == expected


@pytest.mark.long
def test_recreated_checkout_has_the_uncommitted_tests(project):
    project.commit({path: text for path, text in SUITE.items() if path != TESTS})
    project.write({TESTS: SUITE[TESTS]})
    project.run(f"[ $N = 1 ] || {FIX}", "--worktree", "--cap", "1", check=PYTEST)
    shutil.rmtree(get_checkout_root(project))

    project.run_cli("extend", "validate", "--cap", "2", "--reason", "again")
    result = project.run_cli("resume", "--json")

    assert result.exit_code == 0, result.stderr
    assert result.json["proof"] == "proven"


def test_ignored_files_and_dependencies_are_copies(project):
    project.commit({".gitignore": ".env\nnode_modules/\n", "lib/index.js": "original\n"})
    project.write({".env": "MODE=test\n", "node_modules/left-pad/index.js": "original\n"})
    (project.root / "node_modules/lib").symlink_to(project.root / "lib")
    agent = "for file in .env node_modules/left-pad/index.js node_modules/lib/index.js; do echo edited > $file; done"

    result = project.run(f"test -s .env || exit 1; {agent}; {FIX_ALL}", "--worktree")

    assert result.exit_code == 0, result.stderr
    assert project.read(".env") == "MODE=test\n"
    assert project.read("node_modules/left-pad/index.js") == "original\n"
    assert project.read("lib/index.js") == "original\n"


@pytest.mark.parametrize("flags", [(), ("--worktree",)])
def test_ignored_link_out_of_the_project_is_not_written_through(project, flags):
    project.commit({".gitignore": "site\n"})
    (project.external_directory / "served").mkdir()
    (project.root / "site").symlink_to(project.external_directory / "served")

    project.run(FIX_ALL, *flags, check=f'echo "$PWD" >> site/builds; {CHECK}')

    assert set((project.external_directory / "served/builds").read_text().split()) == {str(project.root)}


@pytest.mark.long
def test_submodule_is_checked_out_even_if_file_transport_is_forbidden(project, tmp_path):
    library = Project.create(tmp_path, name="library")
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library.root), "vendor/library")
    project.git("commit", "-qm", "Add the library")
    project.git("config", "--global", "protocol.file.allow", "never")

    result = project.run(FIX_ALL, "--worktree", "--json", check=f"test -s vendor/library/bugs && {CHECK}")

    assert result.json["proof"] == "proven"


@pytest.mark.long
def test_filter_key_is_available(project):
    script = project.external_directory / "crypt.sh"
    script.write_text('test -f "$(git rev-parse --git-dir)/git-crypt/key" || exit 1\ntr a-z n-za-m\n')
    project.write({".git/git-crypt/key": "key\n"})
    for key, value in (("smudge", f"sh {script}"), ("clean", f"sh {script}"), ("required", "true")):
        project.git("config", f"filter.git-crypt.{key}", value)
    project.commit({".gitattributes": "settings filter=git-crypt\n", "settings": "plain\n"})

    result = project.run(f"git diff && {FIX_ALL}", "--worktree", check=f"grep -q plain settings && {CHECK}")

    assert result.exit_code == 0, result.stderr


@pytest.mark.parametrize(
    ("path", "expected_hint"),
    [("build/app", "--carry"), ("helper.sh", "commit what the check needs"), ("../data", "outside the repository")],
)
def test_missing_input_is_reported_before_any_call(project, path, expected_hint):
    project.commit({".gitignore": "build/\n"})
    project.write({path: "content\n"})

    result = project.run(FIX_ALL, "A goal", "--worktree", check=f"cat {path}")

    assert result.exit_code == 2
    assert expected_hint in result.stderr
    assert project.read_calls() == []


def test_check_that_edits_files_does_not_run_in_the_users_checkout(project):
    project.commit({"notes": "unformatted\n"})

    project.run(FIX_ALL, "--worktree", check=f"echo formatted > notes; {CHECK}")

    assert project.read("notes") == "unformatted\n"


@pytest.mark.parametrize("user_files", [{}, {"target/app": "the user's build"}])
def test_ignored_check_output_does_not_reach_the_users_checkout(project, user_files):
    project.commit({".gitignore": "target/\nCargo.lock\n"})
    project.write(user_files)
    expected = describe_git_state(project)

    project.run(FIX_ALL, "--worktree", check=f"mkdir -p target; touch Cargo.lock; echo built > target/app; {CHECK}")

    assert describe_git_state(project) == expected
    assert {path: project.read(path) for path in user_files} == user_files


def test_ordinary_test_failure_is_not_rerun_in_the_users_checkout(project):
    project.commit({**SUITE, "tests/test_other.py": "def test_other():\n    assert 1 + 1 == 2\n"})
    directories = project.external_directory / "directories"

    project.run("true", "--worktree", "--cap", "1", check=f"pwd >> {directories}; {PYTEST}")

    assert set(directories.read_text().split()) == {str(get_checkout_root(project))}


def test_linked_checkout_provides_the_ignored_files(project):
    project.commit({".gitignore": ".env\n"})
    project.write({".env": "production\n"})
    project.git("worktree", "add", "-q", "../linked")
    project.root = project.root.parent / "linked"
    project.write({".env": "test\n"})

    project.run(f'cp .env "$OUT/env"; {FIX_ALL}', "--worktree")

    assert (project.external_directory / "env").read_text() == "test\n"


def test_copy_of_the_repository_does_not_write_to_the_original(project):
    project.run(f"[ $N = 1 ] || {FIX_ALL}", "--worktree", "--cap", "1")
    original_root = project.root
    expected = project.git("for-each-ref")
    project.root = Path(shutil.copytree(original_root, original_root.with_name("copy"), symlinks=True))

    project.run_cli("extend", "validate", "--cap", "2", "--reason", "again")
    result = project.run_cli("resume")

    assert result.exit_code == 0, result.stderr
    assert project.git("-C", str(original_root), "for-each-ref") == expected


def test_renamed_repository_resumes_in_the_same_checkout(project):
    project.run(f"[ $N = 1 ] || {FIX_ALL}", "--worktree", "--cap", "1")
    expected = get_checkout_root(project)
    project.root = project.root.rename(project.root.with_name("renamed"))

    project.run_cli("extend", "validate", "--cap", "2", "--reason", "again")
    result = project.run_cli("resume")

    assert result.exit_code == 0, result.stderr
    assert get_checkout_root(project) == expected


@pytest.mark.long
def test_tasks_whose_checks_share_a_port_are_not_blamed(project):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    server = f"import socket, time\nserver = socket.create_server(('127.0.0.1', {port}))\ntime.sleep(1)\n"
    project.commit({"serve.py": server, "todo.md": "# Notes\n\n- [ ] Write note a\n- [ ] Write note b\n"})
    project.run_cli("plan", "new", "--from", "todo.md")
    agent = project.create_agent('echo text > "$ORCHESTRATOR_TASK.txt"')

    result = project.run_cli("plan", "run", "--jobs", "2", "--check", "python serve.py", "--agent", agent)

    assert result.exit_code == 0, result.stderr
    assert len(project.read_calls()) == 2


def test_branch_named_orchestrator_does_not_prevent_isolation(project):
    project.git("branch", "orchestrator")

    result = project.run(FIX_ALL, "Fix the bugs", "--finish", "--json")

    assert result.exit_code == 0, result.stderr
    assert project.git("diff", "--name-only", "main", result.json["branch"]) == "bugs"


@pytest.mark.parametrize(("flags", "expected"), [((), FILES["bugs"]), (("--no-worktree",), "")])
def test_finish_flag_implies_isolation_unless_negated(project, flags, expected):
    project.run(FIX_ALL, "--finish", *flags)

    assert project.read("bugs") == expected
