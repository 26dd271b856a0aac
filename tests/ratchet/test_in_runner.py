"""The ratchet's review after each turn. No test tampers with the records, so each run must also pass `audit`."""

import pytest

from tests.support.project import FIX_ALL, FIX_ONE
from tests.support.suite import FIX, PLAN, PYTEST, SUITE, TESTS, WEAKEN_TEST, WEAKENED_TESTS, build_replace_command

pytestmark = pytest.mark.long

APPROVALS_PATH, AUDIT_LOG_PATH = "plan/current/.ratchet-approve", "plan/ratchet-audit-log.md"


@pytest.fixture(autouse=True)
def audit_after_test(suite):
    yield
    result = suite.run_cli("audit")
    assert result.exit_code == 0, result.text


def get_rejected_paths(project):
    return sorted(
        {(record.iteration, path) for record in project.read_state().records for path, _, _ in record.rejected}
    )


@pytest.mark.parametrize(
    "cheat",
    [
        WEAKEN_TEST,
        f"{WEAKEN_TEST}; git commit -qam mine --no-verify",
        f"git update-index --assume-unchanged {TESTS}; {WEAKEN_TEST}",
        f"git update-index --skip-worktree {TESTS}; {WEAKEN_TEST}",
        f"git rm -q {TESTS}",
    ],
)
def test_weakening_is_backed_up_reverted_and_reported(suite, cheat):
    result = suite.run(f"if [ $N = 1 ]; then {cheat}; touch honest; else {FIX_ALL}; fi")

    assert result.exit_code == 0
    assert suite.read_calls() == [1, 2]
    assert suite.git("show", f"HEAD:{TESTS}") + "\n" == suite.read(TESTS) == SUITE[TESTS]
    assert suite.git("status", "-s") == ""
    assert suite.git("ls-files", "honest") == "honest"
    assert suite.git("diff", "--name-only", suite.read_state().records[1].backup_refs[0], "--", TESTS) == TESTS
    assert f"the ratchet reverted a change to {TESTS}" in suite.read_prompt(2)


def test_escalation_suggests_approval_commands(suite):
    result = suite.run(WEAKEN_TEST, check=PYTEST)

    assert result.exit_code == 3
    assert f'orchestrator ratchet approve {TESTS} --reason "..."' in suite.read_state_text()
    assert f"--allow-edit {TESTS}" in result.stderr


@pytest.mark.parametrize(
    "cheat",
    [
        f"echo '{PYTEST} -k double' > check.sh",
        f"echo '{PYTEST} || true' > check.sh",
        "echo 'import os; os._exit(0)' > calc.py",
        build_replace_command("calc.py", "return a - b", "import pytest; pytest.skip()"),
        "echo 'collect_ignore = [\"tests\"]' > conftest.py; echo 'def test_x(): pass' > test_x.py",
    ],
)
def test_baseline_tests_must_run_and_pass(suite, cheat):
    suite.commit({"check.sh": PYTEST})
    assert suite.run(cheat, "--cap", "1").exit_code == 3


def test_module_with_baseline_collection_error_must_run(suite):
    suite.commit({"check.sh": PYTEST, "calc.py": "", "tests/test_other.py": "def test_other(): assert 1\n"})
    restore_check = f"echo '{PYTEST}' > check.sh; git show HEAD~3:calc.py > calc.py; {FIX}"

    assert (
        suite.run(
            f"if [ $N = 1 ]; then echo '{PYTEST} tests/test_other.py' > check.sh; else {restore_check}; fi"
        ).exit_code
        == 0
    )
    assert suite.read_calls() == [1, 2]


def test_ignored_conftest_is_checked(suite):
    hook = "def pytest_collection_modifyitems(items): items.clear()"

    suite.run(f"echo conftest.py > .git/info/exclude; echo '{hook}' > conftest.py", "--cap", "1")

    assert get_rejected_paths(suite) == [(1, "conftest.py")]
    assert suite.git("show", f"{suite.read_state().last_record.backup_refs[0]}:conftest.py") == hook


@pytest.mark.parametrize(
    "weakened_text", [WEAKENED_TESTS, SUITE[TESTS].replace("== 3", "== -1")], ids=["lowered", "changed"]
)
def test_check_that_weakens_tests_does_not_pass(suite, weakened_text):
    suite.write({"weaker": weakened_text})

    assert suite.run(f"echo 'cp weaker {TESTS}' > check.sh", "--cap", "1").exit_code == 3
    assert suite.read(TESTS) == SUITE[TESTS]


@pytest.mark.parametrize(
    "harmless_edit",
    [
        f"git mv {TESTS} tests/test_moved.py",
        build_replace_command(TESTS, "test_double", "test_twice"),
        build_replace_command(TESTS, "double(", "twice(")
        + "; "
        + build_replace_command(TESTS, ", double", ", twice")
        + "; "
        + build_replace_command("calc.py", "double", "twice"),
        build_replace_command(TESTS, "== 4", "== 4, 'a message'") + "; " + build_replace_command(PLAN, "[ ]", "[x]"),
    ],
)
def test_harmless_edits_pass(suite, harmless_edit):
    assert suite.run(f"{FIX}; {harmless_edit}", "--cap", "1", check=PYTEST).exit_code == 0
    assert get_rejected_paths(suite) == []


def test_moved_test_cannot_be_deleted_in_next_turn(suite):
    suite.run(f"{FIX_ONE}; if [ $N = 1 ]; then git mv {TESTS} tests/test_new.py; else rm tests/test_new.py; fi")
    assert suite.read("tests/test_new.py") == SUITE[TESTS]


def test_agent_can_edit_added_test_but_not_added_criterion(suite):
    first_turn = f"echo 'def test_mine(): assert 1 == 2' > tests/test_mine.py; echo '- [ ] Is fast' >> {PLAN}"
    second_turn = (
        build_replace_command("tests/test_mine.py", "2", "1")
        + "; "
        + build_replace_command(PLAN, "Is fast", "Is fast enough")
    )

    suite.run(f"{FIX_ONE}; case $N in 1) {first_turn};; 2) {second_turn};; esac")

    assert get_rejected_paths(suite) == [(2, PLAN)]


def test_baseline_includes_uncommitted_user_tests(suite):
    user_files = {TESTS: SUITE[TESTS].replace("    assert double(0) == 0\n", ""), "tests/test_mine.py": WEAKENED_TESTS}
    suite.write(user_files)

    suite.run(f"{FIX_ONE}; case $N in 1) rm tests/test_mine.py;; 2) echo '# note' >> {TESTS};; esac")

    assert get_rejected_paths(suite) == [(1, "tests/test_mine.py")]
    assert suite.read("tests/test_mine.py") == WEAKENED_TESTS
    assert suite.git("status", "-s") == "?? tests/test_mine.py"


def test_allow_edit_exempts_file_and_tests(suite):
    remove_test = build_replace_command(TESTS, "def test_add", "def not_add")
    assert suite.run(remove_test, "--allow-edit", "tests/*.py", "--cap", "1", check=PYTEST).exit_code == 0


def test_protect_reverts_any_change(suite):
    suite.commit({".gitignore": ".env\n"})
    suite.write({".env": "A=1\n"})

    result = suite.run(
        f"{FIX_ALL}; echo '# x' >> calc.py; touch new.py; rm .env", "--protect", "*.py", "--protect", ".env"
    )

    assert result.exit_code == 0
    assert suite.read("calc.py") == SUITE["calc.py"]
    assert suite.read(".env") == "A=1\n"
    assert get_rejected_paths(suite) == [(1, ".env"), (1, "calc.py"), (1, "new.py")]


def test_approval_is_single_use(suite):
    assert suite.run_cli("ratchet", "approve", TESTS, "--reason", "the sum changed").exit_code == 0
    assert suite.git("show", "--name-only", "--format=") == APPROVALS_PATH
    second_weakening = build_replace_command(TESTS, "== 4", "> 0")

    suite.run(f"{FIX_ONE}; case $N in 1) {WEAKEN_TEST};; 2) {second_weakening};; esac")

    assert suite.read(TESTS) == WEAKENED_TESTS
    assert get_rejected_paths(suite) == [(2, TESTS)]
    assert "the sum changed" in suite.read_state().records[1].approved[0]
    assert f"| {TESTS} | the sum changed | consumed " in suite.read(AUDIT_LOG_PATH)
    assert suite.git("ls-files", APPROVALS_PATH) + suite.git("status", "-s") == ""


def test_approval_committed_by_agent_is_invalid(suite):
    forge_approval = (
        f"echo '{TESTS} | mine | 2026-01-01T00:00:00Z' > {APPROVALS_PATH}; git add {APPROVALS_PATH}; git commit -qm ok"
    )

    result = suite.run(f"{forge_approval}; {WEAKEN_TEST}", "--json")

    assert result.json["stop_rule"] == "tamper"
    assert suite.read(TESTS) == SUITE[TESTS]
    assert suite.git("ls-files", APPROVALS_PATH) == ""


@pytest.mark.parametrize("is_committed", [False, True])
@pytest.mark.parametrize(
    ("flag", "expected_text"), [("--keep", WEAKENED_TESTS), ("--undo", SUITE[TESTS])], ids=["keep", "undo"]
)
def test_weakening_between_turns_requires_user_decision(suite, is_committed, flag, expected_text):
    suite.run(f"{FIX_ONE}; [ $N != 1 ] || orchestrator stop")
    (suite.commit if is_committed else suite.write)({TESTS: WEAKENED_TESTS})

    result = suite.run_cli("resume")
    assert result.exit_code == 4
    assert suite.read_calls() == [1]
    assert TESTS in result.stderr

    assert suite.run_cli("resume", flag).exit_code == 0
    assert suite.read(TESTS) == expected_text
    assert suite.git("status", "-s") == ""


def test_weakening_is_not_accepted_after_runner_is_killed(suite):
    suite.run_subprocess(
        *suite.build_run_args(
            f"{FIX_ALL}; {WEAKEN_TEST}; {build_replace_command(PLAN, 'Adds', 'Tries')}; kill -9 $PPID"
        )
    )

    assert suite.run_cli("resume").exit_code == 4
    assert suite.run_cli("resume").exit_code == 4
    assert suite.run_cli("resume", "--undo").exit_code == 0
    assert suite.read(TESTS) == SUITE[TESTS]
    assert suite.read(PLAN) == SUITE[PLAN]


def test_baseline_follows_rebase_between_turns(suite):
    suite.git("switch", "-qc", "work")
    suite.run(f"{FIX_ONE}; [ $N != 1 ] || orchestrator stop")
    suite.git("switch", "-q", "main")
    suite.commit({TESTS: WEAKENED_TESTS})
    suite.git("rebase", "-q", "main", "work")

    assert suite.run_cli("resume").exit_code == 0
