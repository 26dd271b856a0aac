"""Finding the files and package scripts that a check executes."""

import pytest

from orchestrator.checks.entry_points import find_entry_points

FILES = {
    "a.sh": "true\n",
    "b.py": "print(1)\n",
    "outer.sh": "#!/bin/sh\nif [ -f x ]; then\n  sh a.sh\nfi\nsh outer.sh\n",
    "with-env.sh": 'export CI=1\nexec "$@"\n',
    "sub/a.sh": "true\n",
    "Makefile": "PYTHON = python\ntest: build\n\t@$(PYTHON) b.py\nbuild:\n\tsh a.sh\nrelease:\n\tsh sub/a.sh\n",
    "package.json": '{"scripts": {"pretest": "sh a.sh", "test": "jest", "release": "python b.py"}}',
}


def find_files(command):
    return find_entry_points([command], FILES.get, lambda: {path: path.endswith(".sh") for path in FILES}).files


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("A=1 timeout 5 sh a.sh b.py", {"a.sh"}),
        ("./outer.sh", {"outer.sh", "a.sh"}),
        ("cd sub && sh a.sh", {"sub/a.sh"}),
        ('root="$(cd sub && pwd)"; sh a.sh', {"a.sh"}),
        ("bash -ec 'python -m b'", {"b.py"}),
        ("sh <<EOF\npython b.py\nEOF", {"b.py"}),
        ("sh -n a.sh", set()),
        ("make", {"Makefile", "a.sh", "b.py"}),
        ("make release", {"Makefile", "sub/a.sh"}),
        ("npm t", {"a.sh"}),
        ("python b.py | tee log", {"b.py"}),
        ("python b.py > /dev/null", {"b.py"}),
        ("python b.py | grep 1", set()),
        ("python b.py > output && diff output expected", set()),
        ("test $(python b.py) = 1", set()),
    ],
)
def test_check_entry_points_exclude_program_under_test(command, expected):
    assert find_entry_points([command], FILES.get).files == expected


@pytest.mark.parametrize(
    "command",
    [
        "nohup sh a.sh",
        "timeout -s KILL 1.5m sh a.sh",
        "env -u HOME bash -euo pipefail a.sh",
        "flock /tmp/lock stdbuf -oL ./a.sh",
        "unknown-wrapper --retries 3 -- /bin/sh a.sh",
        "unknown-wrapper ./a.sh",
        "unknown-wrapper -c 'sh a.sh'",
        "unknown-wrapper npm test",
        "bundle exec a.sh",
        "echo 1 | xargs sh a.sh",
        "echo a.sh | xargs -n1 sh",
        "echo a.sh | xargs -I{} sh {}",
        "sh < a.sh",
        "cat a.sh | sh",
        'SCRIPT=a.sh; sh "$SCRIPT"',
        "$SHELL a.sh",
        "${SHELL:-sh} a.sh",
        'cd "$(dirname "$0")" && sh a.sh',
        "sh a.sh > check.log 2>&1",
        "sh a.sh 2> errors",
        "sh a.sh > log; status=$?; cat log; exit $status",
        "sh a.sh > log || grep FAIL log",
        "sh a.sh 2>&1 | sed 's/^/check: /'",
        "sh a.sh | grep -v warning",
        'output=$(sh a.sh) || { echo "$output"; exit 1; }',
    ],
)
def test_script_is_found_through_any_wrapper(command):
    assert find_files(command) == {"a.sh"}


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ('for script in sub/*.sh; do sh "$script"; done', {"sub/a.sh"}),
        ("find sub -name '*.sh' -exec sh {} ';'", {"sub/a.sh"}),
        ('sh "$(dirname "$0")/a.sh"', {"a.sh", "sub/a.sh"}),
        ("python -W error -m coverage run b.py", {"b.py"}),
        ("uv run b.py", {"b.py"}),
        ("sh with-env.sh python b.py", {"with-env.sh", "b.py"}),
        ("./sub/a.sh ./a.sh", {"sub/a.sh"}),
        ('root=$(pwd); sh "$root/sub/a.sh"', {"sub/a.sh"}),
    ],
)
def test_indirect_operand_matches_possible_scripts(command, expected):
    assert find_files(command) == expected


@pytest.mark.parametrize(
    "command",
    [
        "shellcheck ./a.sh",
        "$CC -o program b.py",
        '"./$program" < b.py',
        "nohup grep -q sh a.sh",
        "unknown-wrapper ruff check ./a.sh",
        "unknown-tool . b.py",
        "find . -name '*.sh' | xargs -n1 sh -n",
        "python -m pytest b.py",
        "python -c 'import b' b.py",
        "echo 'now run sh a.sh'",
        'output=$(python b.py); [ "$output" = 1 ]',
        "python b.py > out/b.txt && diff -r out expected",
    ],
)
def test_file_that_is_read_or_tested_is_not_an_entry_point(command):
    assert find_files(command) == set()


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("hyperfine 'python b.py'", set()),
        ("python b.py", {"b.py"}),
        ("python b.py 2>/dev/null | awk '{print $1}'", {"b.py"}),
        ("cd sub\npython ../b.py\nsh a.sh\n# a comment", {"sub/a.sh"}),
        ("python b.py | wc -l", set()),
        ("time python b.py", set()),
        ("python b.py > /dev/null; sh a.sh", {"a.sh"}),
    ],
)
def test_metric_entry_points_exclude_measured_program(command, expected):
    assert find_entry_points([command], FILES.get, is_metric=True).files == expected


def test_package_scripts_include_lifecycle_hooks():
    assert find_entry_points(["npm test"], FILES.get).package_scripts == {"pretest", "test", "posttest"}


def test_text_contains_only_executed_recipes():
    text = find_entry_points(["make test"], FILES.get).text

    assert "python b.py" in text
    assert "sub/a.sh" not in text
