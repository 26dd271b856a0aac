"""The tests that need no working sandbox. The others are in tests/sandbox/."""

from pathlib import Path

import pytest

from orchestrator.system.process.sandbox import hosts
from orchestrator.system.process.sandbox.denials import DeniedWrite, find_denied_write
from orchestrator.system.process.sandbox.protocol import SandboxPolicy
from orchestrator.system.process.sandbox.seatbelt import build_profile
from tests.support.project import FIX_ALL, prepend_to_path, write_executable


def test_seatbelt_profile_matches_snapshot(snapshot):
    tree = Path('/Users/me/my "app"')
    policy = SandboxPolicy(tree, (tree,), (tree / ".git", tree / "planifest-overrides"), (Path("/Users/me/.ssh"),))

    assert build_profile(policy) == snapshot


def test_seatbelt_profile_for_agent_program_matches_snapshot(snapshot, tmp_path):
    settings_file = tmp_path / ".claude.json"
    settings_file.touch()
    policy = SandboxPolicy(Path("/"), (settings_file,), hosts=None, can_update_keychain=True)

    assert build_profile(policy).replace(str(tmp_path), "~").replace(str(Path.home()), "~") == snapshot


@pytest.mark.skipif("sys.platform != 'linux'")
@pytest.mark.parametrize(
    ("output", "expected_path"),
    [
        ("mkdir: cannot create directory \u2018HOME/a b\u2019: Read-only file system", "a b"),
        ("/bin/sh: 1: cannot create HOME/a: Read-only file system", "a"),
        ("OSError: [Errno 30] Read-only file system: 'HOME/a/b'", "a/b"),
        ("Error: EROFS: read-only file system, mkdir 'HOME/a'", "a"),
        ("go: mkdir HOME/a: read-only file system", "a"),
        ("error: failed to create directory `HOME/a`\n\nCaused by:\n  Read-only file system (os error 30)", "a"),
        ("PytestCacheWarning: could not create HOME/a: Read-only file system", None),
        ("cannot create HOME/repo/plan/a: Read-only file system", None),
        ("assert 'Read-only file system' in message", None),
        ("cannot create HOME/a: No space left on device", None),
    ],
)
def test_denied_write_is_detected_in_output(output, expected_path):
    home = Path.home()

    denied_write = find_denied_write(output.replace("HOME", str(home)), home / "repo")

    assert denied_write == (expected_path and DeniedWrite(home / expected_path, home))


@pytest.mark.parametrize(
    ("entry", "host", "port", "expected"),
    [
        ("example.test", "EXAMPLE.test.", 443, True),
        ("example.test", "example.test", 22, False),
        ("example.test", "notexample.test", 443, False),
        ("*.example.test", "api.example.test", 443, True),
        ("*.example.test", "example.test.other.test", 443, False),
        ("https://example.test:8443/v1", "example.test", 8443, True),
        ("localhost:5432", "127.0.0.1", 5432, True),
        ("localhost:5432", "127.0.0.1", 5433, False),
    ],
)
def test_allow_list_matches_host_and_port(entry, host, port, expected):
    assert hosts.is_allowed([entry], host, port) == expected


@pytest.mark.skipif("sys.platform != 'linux'")
def test_commands_fail_when_the_system_denies_the_sandbox(project, monkeypatch):
    prepend_to_path(
        monkeypatch,
        write_executable(
            project.external_directory / "bin/bwrap", "echo 'bwrap: Permission denied' >&2; exit 1"
        ).parent,
    )

    result = project.run(FIX_ALL, "--sandbox")

    assert result.exit_code == 2
    assert project.read_calls() == []
    assert "bwrap: Permission denied" in result.stderr
    assert "apparmor_restrict_unprivileged_userns" in result.stderr
    assert project.run_cli("init", "--sandbox").exit_code == 2
    project.configure("sandbox: true")
    assert "bwrap: Permission denied" in project.run_cli("verify").text


@pytest.mark.skipif("sys.platform != 'linux'")
@pytest.mark.usefixtures("no_user_config")
@pytest.mark.parametrize(
    "bwrap_script",
    ["echo 'bwrap: Permission denied' >&2; exit 1", 'until [ "$1" = -- ]; do shift; done; shift; exec "$@"'],
)
def test_agent_program_is_not_called_without_working_sandbox(project, monkeypatch, bwrap_script):
    bin_directory = project.external_directory / "bin"
    write_executable(bin_directory / "bwrap", bwrap_script)
    write_executable(bin_directory / "claude", FIX_ALL)
    prepend_to_path(monkeypatch, bin_directory)
    arguments = ("run", "--check", "sh check.sh", "--agent", "claude")

    result = project.run_cli(*arguments)

    assert result.exit_code == 2
    assert "apt install bubblewrap" in result.stderr
    assert "--no-sandbox" in result.stderr
    assert project.read("bugs") != ""
    assert project.run_cli(*arguments, "--no-sandbox").exit_code == 0


@pytest.mark.parametrize(
    ("flags", "expected_message"),
    [(("--sandbox-hide", "x"), "add `--sandbox`"), (("--sandbox", "--sandbox-network", "a, b"), "not one host")],
)
def test_run_rejects_ineffective_sandbox_setting(project, flags, expected_message):
    result = project.run(FIX_ALL, *flags)

    assert result.exit_code == 2
    assert expected_message in result.stderr
